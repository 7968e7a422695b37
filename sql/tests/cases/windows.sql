CREATE TABLE t AS SELECT id::INT AS id, g::TEXT AS g, x::INT AS x, m::DECIMAL(5,2) AS m, d::DATE AS d FROM (VALUES
  (1, 'a', 10, 1.50, '2024-01-31'), (2, 'a', NULL, 2.25, '2024-02-28'), (3, 'a', 10, NULL, '2024-02-29'),
  (4, 'b', -5, 999.99, '2024-03-01'), (5, 'b', 12, 2.00, '2024-03-31'), (6, NULL, NULL, 0.00, NULL)) v(id, g, x, m, d)

CREATE TABLE grp AS SELECT id::INT AS id, g::TEXT AS g FROM (VALUES (7, 'a'), (8, 'b'), (9, 'c')) v(id, g)

CREATE TABLE hit AS SELECT id::INT AS id, ts::TIMESTAMP AS ts, f::FLOAT8 AS f FROM (VALUES
  (1, '2024-02-29 23:40', '1e20'), (2, '2024-03-01 00:10', '1'), (3, '2024-03-01 00:41', 'NaN'), (4, '2024-03-01 00:45', '2'),
  (5, '9999-12-31 00:00', '3')) v(id, ts, f)

SELECT id, row_number() OVER (ORDER BY x, id), rank() OVER (ORDER BY x), dense_rank() OVER (ORDER BY x) FROM t
= 1 | 2 | 2 | 2
= 2 | 5 | 5 | 4
= 3 | 3 | 2 | 2
= 4 | 1 | 1 | 1
= 5 | 4 | 4 | 3
= 6 | 6 | 5 | 4

SELECT id, rank() OVER (ORDER BY x DESC), rank() OVER (ORDER BY x DESC NULLS LAST), rank() OVER (ORDER BY x NULLS FIRST) FROM t
= 1 | 4 | 2 | 4
= 2 | 1 | 5 | 1
= 3 | 4 | 2 | 4
= 4 | 6 | 4 | 3
= 5 | 3 | 1 | 6
= 6 | 1 | 5 | 1

SELECT id, row_number() OVER (PARTITION BY g ORDER BY d DESC), rank() OVER (PARTITION BY g), count(*) OVER (PARTITION BY x)
  FROM t
= 1 | 3 | 1 | 2
= 2 | 2 | 1 | 2
= 3 | 1 | 1 | 2
= 4 | 2 | 1 | 1
= 5 | 1 | 1 | 1
= 6 | 1 | 1 | 2

SELECT id, percent_rank() OVER (ORDER BY x), cume_dist() OVER (ORDER BY x)::DECIMAL(5,4) FROM t
= 1 | 0.2 | 0.5000
= 2 | 0.8 | 1.0000
= 3 | 0.2 | 0.5000
= 4 | 0 | 0.1667
= 5 | 0.6 | 0.6667
= 6 | 0.8 | 1.0000

SELECT id, percent_rank() OVER (PARTITION BY g ORDER BY id) FROM t
= 1 | 0
= 2 | 0.5
= 3 | 1
= 4 | 0
= 5 | 1
= 6 | 0

SELECT id, ntile(4) OVER (ORDER BY id), ntile(10) OVER (ORDER BY id), ntile(2) OVER (PARTITION BY g ORDER BY id) FROM t
= 1 | 1 | 1 | 1
= 2 | 1 | 2 | 1
= 3 | 2 | 3 | 2
= 4 | 2 | 4 | 1
= 5 | 3 | 5 | 2
= 6 | 4 | 6 | 1

SELECT ntile(0) OVER (ORDER BY id) FROM t
!

SELECT id, row_number() OVER (ORDER BY id) - 3, rank() OVER (ORDER BY id) / 2, -dense_rank() OVER (ORDER BY g) FROM t
= 1 | -2 | 0 | -1
= 2 | -1 | 1 | -1
= 3 | 0 | 1 | -1
= 4 | 1 | 2 | -2
= 5 | 2 | 2 | -2
= 6 | 3 | 3 | -3

SELECT id, lag(x) OVER (ORDER BY id), lead(x, 2) OVER (ORDER BY id), lag(x, 1, 0) OVER (ORDER BY id) FROM t
= 1 | NULL | 10 | 0
= 2 | 10 | -5 | 10
= 3 | NULL | 12 | NULL
= 4 | 10 | NULL | 10
= 5 | -5 | NULL | -5
= 6 | 12 | NULL | 12

SELECT id, lag(x, 0) OVER w, lag(x, -1) OVER w, lead(x, 99) OVER w, lag(x, NULL) OVER w FROM t WINDOW w AS (ORDER BY id)
= 1 | 10 | NULL | NULL | NULL
= 2 | NULL | 10 | NULL | NULL
= 3 | 10 | -5 | NULL | NULL
= 4 | -5 | 12 | NULL | NULL
= 5 | 12 | NULL | NULL | NULL
= 6 | NULL | NULL | NULL | NULL

-- Millpond
SELECT id, lag(x, 1, id) OVER (PARTITION BY g ORDER BY id), lag(id, id % 3) OVER (ORDER BY id) FROM t
!

SELECT id, lead(d, 1, '9999-12-31') OVER w, lag(g, 1, 'none') OVER w, lag(m, 1, 0) OVER w::DECIMAL(5,2)
  FROM t WINDOW w AS (PARTITION BY g ORDER BY id)
= 1 | 2024-02-28 | none | 0.00
= 2 | 2024-02-29 | a | 1.50
= 3 | 9999-12-31 | a | 2.25
= 4 | 2024-03-31 | none | 0.00
= 5 | 9999-12-31 | b | 999.99
= 6 | 9999-12-31 | none | 0.00

SELECT id, d - lag(d) OVER (ORDER BY d), round(m / nullif(lag(m) OVER (ORDER BY id), 0) - 1, 3) FROM t
= 1 | NULL | NULL
= 2 | 28 | 0.500
= 3 | 1 | NULL
= 4 | 1 | NULL
= 5 | 30 | -0.998
= 6 | NULL | -1.000

-- DuckDB
SELECT id, lag(x IGNORE NULLS) OVER w, lag(x) OVER w, lead(x IGNORE NULLS) OVER w FROM t WINDOW w AS (ORDER BY id)
= 1 | NULL | NULL | 10
= 2 | 10 | 10 | 10
= 3 | 10 | NULL | -5
= 4 | 10 | 10 | 12
= 5 | -5 | -5 | NULL
= 6 | 12 | 12 | NULL

-- DuckDB
SELECT id, last_value(x IGNORE NULLS) OVER w, last_value(x RESPECT NULLS) OVER w FROM t WINDOW w AS (ORDER BY id)
= 1 | 10 | 10
= 2 | 10 | NULL
= 3 | 10 | 10
= 4 | -5 | -5
= 5 | 12 | 12
= 6 | 12 | NULL

-- DuckDB
SELECT id, first_value(x IGNORE NULLS) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t
= 1 | 10
= 2 | 10
= 3 | 10
= 4 | -5
= 5 | 12
= 6 | NULL

SELECT id, first_value(x) OVER w, last_value(x) OVER w, nth_value(id, 2) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY id)
= 1 | 10 | 10 | NULL
= 2 | 10 | NULL | 2
= 3 | 10 | 10 | 2
= 4 | -5 | -5 | NULL
= 5 | -5 | 12 | 5
= 6 | NULL | NULL | NULL

SELECT id, last_value(m) OVER w, nth_value(id, 3) OVER w FROM t
  WINDOW w AS (PARTITION BY g ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
= 1 | NULL | 3
= 2 | NULL | 3
= 3 | NULL | 3
= 4 | 2.00 | NULL
= 5 | 2.00 | NULL
= 6 | 0.00 | NULL

SELECT nth_value(x, 0) OVER (ORDER BY id) FROM t
!

-- The default frame takes in the row's peers.
SELECT id, sum(id) OVER (ORDER BY x), sum(id) OVER (ORDER BY x, id ROWS UNBOUNDED PRECEDING), count(x) OVER (ORDER BY g) FROM t
= 1 | 8 | 5 | 2
= 2 | 21 | 15 | 2
= 3 | 8 | 8 | 2
= 4 | 4 | 4 | 4
= 5 | 13 | 13 | 4
= 6 | 21 | 21 | 4

SELECT id, sum(m) OVER (), sum(m) OVER (PARTITION BY g), sum(m) OVER (ORDER BY id DESC) FROM t
= 1 | 1005.74 | 3.75 | 1005.74
= 2 | 1005.74 | 3.75 | 1004.24
= 3 | 1005.74 | 3.75 | 1001.99
= 4 | 1005.74 | 1001.99 | 1001.99
= 5 | 1005.74 | 1001.99 | 2.00
= 6 | 1005.74 | 0.00 | 0.00

SELECT id, round(100.0 * x / sum(x) OVER (PARTITION BY g), 1), (x - avg(x) OVER ())::DECIMAL(6,2) FROM t
= 1 | 50.0 | 3.25
= 2 | NULL | NULL
= 3 | 50.0 | 3.25
= 4 | -71.4 | -11.75
= 5 | 171.4 | 5.25
= 6 | NULL | NULL

SELECT id, sum(x) OVER w, count(x) OVER w, min(x) OVER w, max(g) OVER w FROM t WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)
= 1 | 10 | 1 | 10 | a
= 2 | 10 | 1 | 10 | a
= 3 | 10 | 1 | 10 | a
= 4 | 5 | 2 | -5 | b
= 5 | 7 | 2 | -5 | b
= 6 | 12 | 1 | 12 | b

SELECT id, avg(x) OVER w::DECIMAL(8,3), round(avg(m) OVER w, 3) FROM t
  WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
= 1 | 10.000 | 1.875
= 2 | 10.000 | 1.875
= 3 | 2.500 | 501.120
= 4 | 5.667 | 500.995
= 5 | 3.500 | 333.997
= 6 | 12.000 | 1.000

SELECT id, sum(x) OVER w, count(*) OVER w, max(x) OVER w FROM t
  WINDOW w AS (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
= 1 | NULL | 0 | NULL
= 2 | 10 | 1 | 10
= 3 | 10 | 2 | 10
= 4 | 20 | 3 | 10
= 5 | 15 | 4 | 10
= 6 | 27 | 5 | 12

SELECT id, sum(x) OVER w, first_value(id) OVER w, min(m) OVER w FROM t
  WINDOW w AS (ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 3 FOLLOWING)
= 1 | 5 | 3 | 999.99
= 2 | 7 | 4 | 2.00
= 3 | 12 | 5 | 0.00
= 4 | NULL | 6 | 0.00
= 5 | NULL | NULL | NULL
= 6 | NULL | NULL | NULL

-- Millpond
SELECT id, count(*) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 2 PRECEDING) FROM t
!

SELECT sum(x) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED FOLLOWING AND CURRENT ROW) FROM t
!

SELECT id, sum(id) OVER (ORDER BY x RANGE 2 PRECEDING), sum(id) OVER (ORDER BY x DESC RANGE 2 PRECEDING) FROM t
= 1 | 4 | 9
= 2 | 8 | 8
= 3 | 4 | 9
= 4 | 4 | 4
= 5 | 9 | 5
= 6 | 8 | 8

SELECT id, count(*) OVER (ORDER BY m RANGE BETWEEN 0.5 PRECEDING AND 0.25 FOLLOWING) FROM t
= 1 | 1
= 2 | 2
= 3 | 1
= 4 | 1
= 5 | 3
= 6 | 1

SELECT id, sum(id) OVER (ORDER BY d RANGE INTERVAL '1 day' PRECEDING),
  sum(id) OVER (ORDER BY d RANGE BETWEEN INTERVAL '1 month' PRECEDING AND CURRENT ROW) FROM t
= 1 | 1 | 1
= 2 | 2 | 3
= 3 | 5 | 6
= 4 | 7 | 9
= 5 | 5 | 12
= 6 | 6 | 6

-- DuckDB
SELECT id, count(*) OVER (ORDER BY d RANGE BETWEEN INTERVAL 2 DAYS PRECEDING AND INTERVAL 1 DAY PRECEDING) FROM t WHERE id < 6
= 1 | 0
= 2 | 0
= 3 | 1
= 4 | 2
= 5 | 0

SELECT id, count(*) OVER (ORDER BY ts RANGE BETWEEN '30 minutes' PRECEDING AND '5 minutes' FOLLOWING) FROM hit
= 1 | 1
= 2 | 2
= 3 | 2
= 4 | 2
= 5 | 1

SELECT sum(x) OVER (ORDER BY x, id RANGE 1 PRECEDING) FROM t
!

SELECT id, sum(id) OVER (ORDER BY g, x RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t
= 1 | 21
= 2 | 17
= 3 | 21
= 4 | 15
= 5 | 11
= 6 | 6

SELECT id, sum(id) OVER (ORDER BY x GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM t
= 1 | 8
= 2 | 13
= 3 | 8
= 4 | 4
= 5 | 9
= 6 | 13

-- Millpond
SELECT id, sum(id) OVER (PARTITION BY g ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW) FROM t
!

-- Metrics
-- A huge value or a NaN leaves no trace once it is out of the frame.
SELECT id, sum(f) OVER w, max(f) OVER w, sum(f) OVER (ORDER BY id ROWS CURRENT ROW) FROM hit
  WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)
= 1 | 1e+20 | 1e+20 | 1e+20
= 2 | 1e+20 | 1e+20 | 1
= 3 | NaN | NaN | NaN
= 4 | NaN | NaN | 2
= 5 | 5 | 3 | 3

SELECT id, count(*) FILTER (WHERE x > 0) OVER (ORDER BY id), sum(x) FILTER (WHERE id > 1) OVER (PARTITION BY g) FROM t
= 1 | 1 | 10
= 2 | 1 | 10
= 3 | 2 | 10
= 4 | 2 | 7
= 5 | 3 | 7
= 6 | 3 | NULL

-- DuckDB
SELECT id, count(DISTINCT x) OVER (PARTITION BY g), sum(DISTINCT x) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t
= 1 | 1 | 10
= 2 | 1 | 10
= 3 | 1 | 10
= 4 | 2 | 5
= 5 | 2 | 17
= 6 | 0 | 7

SELECT id, string_agg(g, '-') OVER w, array_to_string(array_agg(x) OVER w, ',', '?') FROM t
  WINDOW w AS (ORDER BY id ROWS 2 PRECEDING)
= 1 | a | 10
= 2 | a-a | 10,?
= 3 | a-a-a | 10,?,10
= 4 | a-a-b | ?,10,-5
= 5 | a-b-b | 10,-5,12
= 6 | b-b | -5,12,?

-- Millpond
SELECT id, string_agg(id::TEXT, '' ORDER BY id DESC) OVER (PARTITION BY g) FROM t
!

SELECT id, bool_or(x < 0) OVER w, bool_and(x > 0) OVER w, stddev(x) OVER w::DECIMAL(8,3) FROM t
  WINDOW w AS (ORDER BY id ROWS 1 PRECEDING)
= 1 | false | true | NULL
= 2 | false | true | NULL
= 3 | false | true | NULL
= 4 | true | false | 10.607
= 5 | true | false | 12.021
= 6 | false | true | NULL

-- DuckDB
SELECT id, median(x) OVER (ORDER BY id ROWS 2 PRECEDING), quantile_cont(id, 0.25) OVER (PARTITION BY g) FROM t
= 1 | 10 | 1.5
= 2 | 10 | 1.5
= 3 | 10 | 1.5
= 4 | 2.5 | 4.25
= 5 | 10 | 4.25
= 6 | 3.5 | 6

-- DuckDB
SELECT id, arg_max(id, m) OVER (PARTITION BY g), count_if(x > 0) OVER (ORDER BY id) FROM t
= 1 | 2 | 1
= 2 | 2 | 1
= 3 | 2 | 2
= 4 | 4 | 2
= 5 | 4 | 3
= 6 | 6 | 3

SELECT id, sum(x) OVER (p ORDER BY id), sum(x) OVER (o ROWS 1 PRECEDING), sum(x) OVER p FROM t
  WINDOW p AS (PARTITION BY g), o AS (p ORDER BY id DESC)
= 1 | 10 | 10 | 20
= 2 | 10 | 10 | 20
= 3 | 20 | 10 | 20
= 4 | -5 | 7 | 7
= 5 | 7 | 12 | 7
= 6 | NULL | NULL | NULL

SELECT sum(x) OVER nope FROM t
!

SELECT id, count(*) OVER (PARTITION BY id % 2, x IS NULL), rank() OVER (ORDER BY coalesce(x, 0) * -1) FROM t
= 1 | 3 | 2
= 2 | 2 | 4
= 3 | 3 | 2
= 4 | 1 | 6
= 5 | 3 | 1
= 6 | 2 | 4

-- A number here is a constant, not a column's position.
SELECT id, count(*) OVER (PARTITION BY 1), rank() OVER (ORDER BY 1), rank() OVER (ORDER BY (SELECT NULL)) FROM t
= 1 | 6 | 1 | 1
= 2 | 6 | 1 | 1
= 3 | 6 | 1 | 1
= 4 | 6 | 1 | 1
= 5 | 6 | 1 | 1
= 6 | 6 | 1 | 1

SELECT g, sum(x), sum(sum(x)) OVER (ORDER BY g), rank() OVER (ORDER BY count(*) DESC) FROM t GROUP BY g
= NULL | NULL | 27 | 3
= a | 20 | 20 | 1
= b | 7 | 27 | 2

SELECT g, round(count(*) * 100.0 / sum(count(*)) OVER (), 1) FROM t GROUP BY g HAVING count(*) > 1
= a | 60.0
= b | 40.0

SELECT g, rank() OVER (PARTITION BY grouping(g) ORDER BY sum(id)) FROM t GROUP BY ROLLUP (g)
= NULL | 1
= NULL | 1
= a | 1
= b | 3

SELECT DISTINCT g, max(x) OVER (PARTITION BY g) FROM t
= NULL | NULL
= a | 10
= b | 12

SELECT id, count(*) OVER () FROM t WHERE id > 1 ORDER BY id LIMIT 2
> 2 | 5
> 3 | 5

SELECT id FROM t ORDER BY row_number() OVER (PARTITION BY g ORDER BY id), id
> 1
> 4
> 6
> 2
> 5
> 3

SELECT * FROM (SELECT id, sum(id) OVER (PARTITION BY g ORDER BY id) AS s FROM t) r WHERE id IN (3, 5)
= 3 | 6
= 5 | 9

SELECT id FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY x) AS r FROM t) s WHERE r = 1
= 1
= 3
= 4
= 6

-- DuckDB
SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY g ORDER BY d DESC) = 1
= 3
= 5
= 6

-- DuckDB
SELECT id, dense_rank() OVER (ORDER BY x) AS r FROM t WHERE id > 1 QUALIFY r <= 2 OR g IS NULL
= 3 | 2
= 4 | 1
= 6 | 4

-- DuckDB
SELECT g, sum(x) AS total FROM t GROUP BY g QUALIFY rank() OVER (ORDER BY total) = 1
= b | 7

-- DuckDB
SELECT id, count(*) OVER () FROM t QUALIFY x = max(x) OVER (PARTITION BY g)
= 1 | 6
= 3 | 6
= 5 | 6

SELECT t.id, grp.id, row_number() OVER (PARTITION BY grp.id ORDER BY t.id DESC) FROM t RIGHT JOIN grp ON t.g = grp.g
= 1 | 7 | 3
= 2 | 7 | 2
= 3 | 7 | 1
= 4 | 8 | 2
= 5 | 8 | 1
= NULL | 9 | 1

SELECT id, (SELECT max(r) FROM (SELECT rank() OVER (ORDER BY x) AS r FROM t WHERE t.g = grp.g) s) FROM grp
= 7 | 3
= 8 | 2
= 9 | NULL

SELECT id, max(x) OVER (PARTITION BY run) FROM (SELECT id, x, count(x) OVER (ORDER BY id) AS run FROM t) s
= 1 | 10
= 2 | 10
= 3 | 10
= 4 | -5
= 5 | 12
= 6 | 12

SELECT min(d), max(d), count(*) FROM (SELECT d, d - row_number() OVER (ORDER BY d)::INT AS island FROM t) s GROUP BY island
= 2024-01-31 | 2024-01-31 | 1
= 2024-02-28 | 2024-03-01 | 3
= 2024-03-31 | 2024-03-31 | 1
= NULL | NULL | 1

SELECT id, sum(opens) OVER (ORDER BY ts) FROM (SELECT id, ts,
  CASE WHEN ts - lag(ts) OVER (ORDER BY ts) <= INTERVAL '30 minutes' THEN 0 ELSE 1 END AS opens FROM hit) s
= 1 | 1
= 2 | 1
= 3 | 2
= 4 | 2
= 5 | 3

SELECT id FROM t WHERE row_number() OVER (ORDER BY id) = 1
!

SELECT sum(rank() OVER (ORDER BY id)) OVER () FROM t
!

SELECT row_number() FROM t
!
