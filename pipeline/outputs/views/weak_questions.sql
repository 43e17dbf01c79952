-- The answered questions whose claims rest on one known domain, or on none. A quiet night has no claim to back.
CREATE OR REPLACE VIEW weak_questions AS
SELECT * EXCLUDE (domain_names, cited_domain_names), cited_domain_names[1] AS domain
FROM question_coverage
WHERE cited_domains <= 1 AND quiet < answered;
