-- An end of the 95% interval for sum(hits) / sum(answered), as an aggregate over rows that are one question each.
CREATE OR REPLACE MACRO rate_bound(hits, answered, side) AS
    bound_of_sums(
        sum(hits), sum(answered), sum(hits * hits), sum(hits * answered), sum(answered * answered), side
    );
