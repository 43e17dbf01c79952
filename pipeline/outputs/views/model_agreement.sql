-- A row for each run, question and pair of models that both answered it: the Jaccard overlap of their domains.
CREATE OR REPLACE VIEW model_agreement AS
WITH found AS MATERIALIZED (SELECT * FROM question_coverage)
SELECT
    a.run_id,
    a.provider,
    a.model,
    b.provider AS other_provider,
    b.model AS other_model,
    a.question_id,
    a.question,
    len(list_intersect(a.domain_names, b.domain_names)) AS shared,
    a.domains + b.domains - shared AS combined,
    shared / nullif(combined, 0) AS jaccard,
    len(list_intersect(a.cited_domain_names, b.cited_domain_names)) AS cited_shared,
    a.cited_domains + b.cited_domains - cited_shared AS cited_combined,
    cited_shared / nullif(cited_combined, 0) AS cited_jaccard
FROM found AS a
JOIN found AS b USING (run_id, question_id, question)
WHERE a.provider < b.provider OR (a.provider = b.provider AND a.model < b.model);
