-- The sum of the squared shares of a list of counts.
CREATE OR REPLACE MACRO hhi_of(counts) AS
    list_sum(list_transform(counts, lambda x: x * x)) / pow(list_sum(counts), 2);
