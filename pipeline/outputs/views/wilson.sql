-- An end of the Wilson 95% interval for `hits` in `trials`. `side` is -1 for the low end and 1 for the high end.
CREATE OR REPLACE MACRO wilson(hits, trials, side, z := 1.959963984540054::DOUBLE) AS
    CASE
        WHEN trials = 0 THEN NULL
        WHEN hits = 0 AND side < 0 THEN 0
        WHEN hits = trials AND side > 0 THEN 1
        ELSE (hits + z * z / 2 + side * z * sqrt(hits * (1 - hits / trials) + z * z / 4)) / (trials + z * z)
    END;
