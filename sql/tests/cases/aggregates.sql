CREATE TABLE t AS SELECT id::INT AS id, g::TEXT AS g, x::INT AS x, m::DECIMAL(6,2) AS m, s::TEXT AS s, d::DATE AS d FROM (VALUES
  (1, 'a', 4, 1.10, 'pear', '2024-02-29'), (2, 'a', -1, 2.25, 'Fig', '2024-01-31'), (3, 'a', 4, NULL, 'pear', '2024-03-01'),
  (4, 'b', NULL, 9999.99, NULL, '9999-12-31'), (5, 'b', 10, 9999.99, 'é', '0001-01-01'), (6, NULL, NULL, NULL, NULL, NULL)
  ) v(id, g, x, m, s, d)

CREATE TABLE big AS SELECT i::INT AS i, b::BIGINT AS b, f::FLOAT8 AS f FROM (VALUES
  (2147483647, 9223372036854775807, 'NaN'), (2147483647, 9223372036854775807, '1.5'), (1, 1, '-Infinity'), (1, NULL, 'NaN')
  ) v(i, b, f)

SELECT g, count(*), count(x), count(DISTINCT x), count(NULL) FROM t GROUP BY g
= NULL | 1 | 0 | 0 | 0
= a | 3 | 3 | 2 | 0
= b | 2 | 1 | 1 | 0

SELECT count(*), sum(x), max(s), avg(x) FROM t WHERE id > 9
= 0 | NULL | NULL | NULL

SELECT g, count(*) FROM t WHERE id > 9 GROUP BY g
(no rows)

SELECT string_agg(s, ','), array_agg(x) IS NULL, bool_and(x > 0), stddev(x) FROM t WHERE false
= NULL | true | NULL | NULL

SELECT count(*), sum(2), max('a')
= 1 | 2 | a

SELECT g, sum(x), sum(DISTINCT x), sum(m), sum(DISTINCT m) FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | 7 | 3 | 3.35 | 3.35
= b | 10 | 10 | 19999.98 | 9999.99

SELECT g, min(s), max(s), min(d), max(d) FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | Fig | pear | 2024-01-31 | 2024-03-01
= b | é | é | 0001-01-01 | 9999-12-31

SELECT g, avg(x)::DECIMAL(9,4), avg(DISTINCT x)::DECIMAL(9,4), round(avg(m), 3) FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | 2.3333 | 1.5000 | 1.675
= b | 10.0000 | 10.0000 | 9999.990

SELECT g, round(avg(x), 2)::FLOAT8 FROM t GROUP BY g
= NULL | NULL
= a | 2.33
= b | 10

SELECT g, sum(x) / count(*), round(sum(m) / nullif(sum(x), 0), 4), round(100.0 * count(x) / count(*), 1) FROM t GROUP BY g
= NULL | NULL | NULL | 0.0
= a | 2 | 0.4786 | 100.0
= b | 5 | 1999.9980 | 50.0

SELECT g, sum(x * m), sum(x + 0.5), sum(x + 1), sum(x) + count(*) FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | 2.15 | 8.5 | 10 | 10
= b | 99999.90 | 10.5 | 11 | 12

SELECT sum(i), avg(i)::DECIMAL(12,1), max(b) FROM big
= 4294967296 | 1073741824.0 | 9223372036854775807

-- Metrics
-- The dialect's own rule: an integer sum is a BIGINT.
SELECT sum(b) FROM big
! overflow

SELECT sum(b::DECIMAL(38,0)), avg(b) > 6e18 FROM big
= 18446744073709551615 | true

SELECT sum(f), min(f), max(f), count(DISTINCT f) FROM big
= NaN | -Infinity | NaN | 3

SELECT f, count(*) FROM big GROUP BY f ORDER BY f
> -Infinity | 1
> 1.5 | 1
> NaN | 2

SELECT g, count(*) FILTER (WHERE x > 0), sum(x) FILTER (WHERE id > 2), count(DISTINCT s) FILTER (WHERE id < 4) FROM t GROUP BY g
= NULL | 0 | NULL | 0
= a | 2 | 4 | 2
= b | 1 | 10 | 0

SELECT g, sum(CASE WHEN x > 0 THEN 1 ELSE 0 END), count(CASE WHEN x < 0 THEN 1 END), sum((x > 0)::INT) FROM t GROUP BY g
= NULL | 0 | 0 | NULL
= a | 2 | 1 | 2
= b | 1 | 0 | 1

SELECT sum(20 / (id - 1)) FILTER (WHERE id > 1) FROM t
= 45

-- DuckDB
SELECT g, count_if(x > 0), sum(x > 0), count() FROM t GROUP BY g
= NULL | NULL | NULL | 1
= a | 2 | 2 | 3
= b | 1 | 1 | 2

SELECT count(DISTINCT (g, x)), count(DISTINCT g || x), count(DISTINCT g), count(DISTINCT d) FROM t
= 5 | 3 | 2 | 5

SELECT g, bool_and(x > 0), bool_or(x > 5), every(m > 1) FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | false | false | true
= b | true | true | true

-- DuckDB
SELECT g, max(x > 0), min(x > 0) FROM t GROUP BY g
= NULL | NULL | NULL
= a | true | false
= b | true | true

-- Metrics
SELECT g, bit_and(x), bit_or(x), bit_xor(x), bit_xor(DISTINCT x) FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | 4 | -1 | -1 | -5
= b | 10 | 10 | 10 | 10

-- Metrics
SELECT g, string_agg(s, ',' ORDER BY id), string_agg(s, ',' ORDER BY d DESC), string_agg(DISTINCT s, '+' ORDER BY s)
  FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | pear,Fig,pear | pear,pear,Fig | Fig+pear
= b | é | é | é

-- Metrics
SELECT string_agg(id::TEXT, '' ORDER BY x DESC, id), string_agg(id::TEXT, '' ORDER BY x NULLS FIRST, id DESC) FROM t
= 465132 | 642315

-- Millpond
SELECT string_agg(s, NULL ORDER BY id), string_agg(s, g ORDER BY id), string_agg(s, ';' ORDER BY id) FILTER (WHERE x < 5) FROM t
!

-- DuckDB
SELECT g, string_agg(x, '/' ORDER BY id), string_agg(s ORDER BY id), listagg(s, '-' ORDER BY id) FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | 4/-1/4 | pear,Fig,pear | pear-Fig-pear
= b | 10 | é | é

SELECT g, array_to_string(array_agg(x ORDER BY id), ',', '?'), array_to_string(array_agg(DISTINCT x ORDER BY x DESC), ',', '?')
  FROM t GROUP BY g
= NULL | ? | ?
= a | 4,-1,4 | 4,-1
= b | ?,10 | ?,10

SELECT g, (array_agg(id ORDER BY d DESC))[1], cardinality(array_agg(x) FILTER (WHERE x IS NOT NULL)) FROM t GROUP BY g
= NULL | 6 | NULL
= a | 3 | 3
= b | 4 | 1

-- DuckDB
SELECT g, list(x ORDER BY id)[1], len(list(DISTINCT x)) FROM t GROUP BY g
= NULL | NULL | 1
= a | 4 | 2
= b | NULL | 2

-- DuckDB
SELECT g, first(x ORDER BY id), last(m ORDER BY id), any_value(x ORDER BY id) FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | 4 | NULL | 4
= b | NULL | 9999.99 | 10

-- DuckDB
SELECT g, arg_max(id, d), arg_min(s, d), max_by(x, id), min_by(x, id) FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | 3 | Fig | 4 | 4
= b | 4 | é | 10 | 10

SELECT g, stddev(x)::DECIMAL(9,4), stddev_pop(x)::DECIMAL(9,4), variance(x)::DECIMAL(9,4), var_pop(x)::DECIMAL(9,4)
  FROM t GROUP BY g
= NULL | NULL | NULL | NULL | NULL
= a | 2.8868 | 2.3570 | 8.3333 | 5.5556
= b | NULL | 0.0000 | NULL | 0.0000

SELECT g, stddev_samp(m)::DECIMAL(9,4), var_samp(m)::DECIMAL(9,5), var_samp(DISTINCT x)::DECIMAL(9,4) FROM t GROUP BY g
= NULL | NULL | NULL | NULL
= a | 0.8132 | 0.66125 | 12.5000
= b | 0.0000 | 0.00000 | NULL

SELECT var_samp(id + 1000000000)::DECIMAL(9,3) FROM t
= 3.500

SELECT corr(x, id)::DECIMAL(9,4), covar_pop(x, id)::DECIMAL(9,4), covar_samp(x, id)::DECIMAL(9,4), corr(x, 1) FROM t
= 0.7482 | 4.3125 | 5.7500 | NULL

SELECT g, regr_slope(x, id)::DECIMAL(9,4), regr_intercept(x, id)::DECIMAL(9,4), regr_r2(x, id)::DECIMAL(9,4), regr_count(x, id)
  FROM t GROUP BY g
= NULL | NULL | NULL | NULL | 0
= a | 0.0000 | 2.3333 | 0.0000 | 3
= b | NULL | NULL | NULL | 1

SELECT g, percentile_cont(0.5) WITHIN GROUP (ORDER BY id), percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM t GROUP BY g
= NULL | 6 | 6
= a | 2 | 2
= b | 4.5 | 4

SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY x), percentile_cont(0.25) WITHIN GROUP (ORDER BY x DESC) FROM t
= 2.75 | 5.5

SELECT percentile_disc(0) WITHIN GROUP (ORDER BY s), percentile_disc(1) WITHIN GROUP (ORDER BY d),
  percentile_disc(0.5) WITHIN GROUP (ORDER BY id DESC) FROM t
= Fig | 9999-12-31 | 4

SELECT (percentile_cont(0.5) WITHIN GROUP (ORDER BY m) FILTER (WHERE g = 'a'))::DECIMAL(9,3) FROM t
= 1.675

-- Millpond
SELECT (percentile_cont(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY id))[2] FROM t
!

SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY x) FROM t
!

-- DuckDB
SELECT g, median(id), median(x), median(DISTINCT x) FROM t GROUP BY g
= NULL | 6 | NULL | NULL
= a | 2 | 4 | 1.5
= b | 4.5 | 10 | 10

-- DuckDB
SELECT quantile_cont(x, 0.75), quantile_disc(x, 0.75), median(m) FILTER (WHERE id > 1), median(s) FROM t
= 5.5 | 4 | 9999.99 | pear

SELECT g, mode() WITHIN GROUP (ORDER BY x), mode() WITHIN GROUP (ORDER BY id DESC) FROM t GROUP BY g
= NULL | NULL | 6
= a | 4 | 3
= b | 10 | 5

-- DuckDB
SELECT g, mode(s), product(x), mean(id) FROM t GROUP BY g
= NULL | NULL | NULL | 6
= a | pear | -16 | 2
= b | é | 10 | 4.5

SELECT g, max(d) - min(d), sum(x * INTERVAL '10 hours'), avg(id * INTERVAL '1 day') FROM t GROUP BY g
= NULL | NULL | NULL | 6 days
= a | 30 | 70:00:00 | 2 days
= b | 3652058 | 100:00:00 | 4 days 12:00:00

SELECT x > 0, count(*) FROM t GROUP BY 1
= NULL | 2
= false | 1
= true | 3

SELECT (x + 1) * 2, count(*) FROM t GROUP BY x + 1
= 0 | 1
= 10 | 2
= 22 | 1
= NULL | 2

SELECT date_trunc('month', d)::DATE, count(*) FROM t GROUP BY date_trunc('month', d) ORDER BY 1
> 0001-01-01 | 1
> 2024-01-01 | 1
> 2024-02-01 | 1
> 2024-03-01 | 1
> 9999-12-01 | 1
> NULL | 1

SELECT CASE WHEN x > 4 THEN 'high' WHEN x > 0 THEN 'low' END AS band, 'k' AS tag, count(*) FROM t GROUP BY 1, 2
= NULL | k | 3
= high | k | 1
= low | k | 2

SELECT count(*) FROM t GROUP BY g, g
= 1
= 2
= 3

-- DuckDB
SELECT g, x + 1, count(*), sum(id) + 1 FROM t GROUP BY ALL
= NULL | NULL | 1 | 7
= a | 0 | 1 | 3
= a | 5 | 2 | 5
= b | 11 | 1 | 6
= b | NULL | 1 | 5

-- DuckDB
SELECT g, count(*) FROM t GROUP BY ALL ORDER BY ALL
> a | 3
> b | 2
> NULL | 1

SELECT g FROM t GROUP BY g HAVING min(x) < 0 OR g IS NULL
= NULL
= a

SELECT count(*) FROM t HAVING count(*) > 9
(no rows)

SELECT 1 FROM t HAVING max(x) = 10
= 1

SELECT g FROM t GROUP BY g ORDER BY sum(x) DESC
> NULL
> b
> a

SELECT DISTINCT count(*) FROM t GROUP BY x
= 1
= 2

SELECT g, x, count(*), grouping(g, x) FROM t GROUP BY ROLLUP (g, x)
= NULL | NULL | 1 | 0
= NULL | NULL | 1 | 1
= NULL | NULL | 6 | 3
= a | -1 | 1 | 0
= a | 4 | 2 | 0
= a | NULL | 3 | 1
= b | 10 | 1 | 0
= b | NULL | 1 | 0
= b | NULL | 2 | 1

SELECT g, x, sum(id), grouping(x), grouping(x, g) FROM t WHERE id < 4 GROUP BY CUBE (g, x)
= NULL | -1 | 2 | 0 | 1
= NULL | 4 | 4 | 0 | 1
= NULL | NULL | 6 | 1 | 3
= a | -1 | 2 | 0 | 0
= a | 4 | 4 | 0 | 0
= a | NULL | 6 | 1 | 2

SELECT g, s, count(DISTINCT x) FROM t GROUP BY GROUPING SETS ((g), (s), ())
= NULL | Fig | 1
= NULL | NULL | 0
= NULL | NULL | 0
= NULL | NULL | 3
= NULL | pear | 1
= NULL | é | 1
= a | NULL | 2
= b | NULL | 1

SELECT g, x, count(*) FROM t WHERE g IS NOT NULL GROUP BY g, ROLLUP (x)
= a | -1 | 1
= a | 4 | 2
= a | NULL | 3
= b | 10 | 1
= b | NULL | 1
= b | NULL | 2

SELECT CASE WHEN grouping(g) = 1 THEN 'all' ELSE coalesce(g, '?') END, max(g) FROM t GROUP BY ROLLUP (g) ORDER BY grouping(g), g
> a | a
> b | b
> ? | NULL
> all | b

SELECT g, count(*) FROM t WHERE false GROUP BY ROLLUP (g)
= NULL | 0

SELECT g, count(*) FROM t GROUP BY ROLLUP (g) HAVING g IS NULL
= NULL | 1
= NULL | 6

SELECT * FROM (SELECT upper(g) AS u, count(*) AS n FROM t GROUP BY ROLLUP (upper(g))) r WHERE u IS DISTINCT FROM 'A'
= B | 2
= NULL | 1
= NULL | 6

SELECT id, count(*) FROM t
!

SELECT id FROM t WHERE sum(x) > 0
!

SELECT max(count(*)) FROM t GROUP BY g
!

SELECT sum(s) FROM t
!

-- DuckDB
SELECT median(x), quantile_cont(x, 0.3), quantile_cont(x, 0.77), median(-abs(x)) FROM (VALUES (-1.00), (1.01)) v(x)
= 0.00 | -0.39 | 0.54 | -1.00
