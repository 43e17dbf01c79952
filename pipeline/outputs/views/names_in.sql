-- The job's watched names in a text, in order, once for each mention.
CREATE OR REPLACE MACRO names_in(job, text) AS names_among(job, finds_in(job, text));
