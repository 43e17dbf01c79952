-- The Gini coefficient of a list of counts, with no small-sample correction.
CREATE OR REPLACE MACRO gini_of(counts) AS
    (
        2 * list_sum(list_transform(list_sort(counts), lambda x, i: x * i)) - (len(counts) + 1) * list_sum(counts)
    ) / (len(counts) * list_sum(counts));
