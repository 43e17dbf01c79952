-- An end of the 95% interval for a rate, with the question as the unit. Where a question was answered n times with k
-- hits, the arguments are the sums over all questions of k, n, k * k, k * n and n * n.
--
-- Answers to one question resemble each other, so n of them are worth fewer independent ones. That number comes from
-- how far the questions differ, and lies between the number of questions and the number of answers. The last term of
-- the divisor stands for an unusual question that the list happens to lack; without it, short lists get intervals
-- that are too narrow.
CREATE OR REPLACE MACRO bound_of_sums(k, n, kk, kn, nn, side) AS
    list_transform(
        [least(n, greatest(n * n / nn, k * (n - k) / (kk - 2 * k / n * kn + pow(k / n, 2) * nn + pow(nn / n, 2) / 2)))],
        lambda worth: CASE WHEN n > 0 THEN wilson(k / n * worth, worth, side) END
    )[1];
