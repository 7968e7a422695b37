-- The kinds of statement for which DataFusion or sqlparser have been reported to give a wrong answer.
CREATE TABLE rp_boat AS SELECT CAST(id AS INTEGER) AS id, CAST(dock AS INTEGER) AS dock, CAST(crew AS INTEGER) AS crew, CAST(name AS TEXT) AS name FROM (VALUES (4, 20, 7, 'wren'), (1, 10, 3, 'tern'), (6, NULL, 2, 'Skua'), (3, 30, NULL, NULL), (2, 10, 5, 'gull'), (7, 40, 9, 'auk'), (5, 20, 3, 'tern')) AS v(id, dock, crew, name)

CREATE TABLE rp_slip AS SELECT CAST(id AS INTEGER) AS id, CAST(dock AS INTEGER) AS dock, CAST(cap AS INTEGER) AS cap FROM (VALUES (13, 20, NULL), (11, 10, 3), (15, 50, 8), (12, 10, 6), (14, 20, 4), (16, NULL, 2)) AS v(id, dock, cap)

CREATE TABLE rp_tide AS SELECT CAST(t AS INTEGER) AS t, CAST(h AS INTEGER) AS h FROM (VALUES (3, 8), (1, 6), (9, NULL), (2, 2), (5, NULL), (4, 5), (6, NULL), (8, 1), (7, 9), (10, 4)) AS v(t, h)

CREATE TABLE rp_flo AS SELECT CAST(id AS INTEGER) AS id, CAST(g AS INTEGER) AS g, CAST(x AS DOUBLE PRECISION) AS x FROM (VALUES (1, 1, '0'), (2, 1, '-0'), (3, 2, 'NaN'), (4, 2, '2.5'), (5, 3, '-4'), (6, 3, 'NaN'), (7, 4, 'Infinity'), (8, 5, '-Infinity'), (9, 6, NULL), (10, 2, 'NaN')) AS v(id, g, x)

CREATE TABLE rp_nan AS SELECT CAST(id AS INTEGER) AS id, CAST(x AS DOUBLE PRECISION) AS x FROM (VALUES (1, '6.5'), (2, 'NaN'), (3, '6.5')) AS v(id, x)

CREATE TABLE rp_frac AS SELECT CAST(id AS INTEGER) AS id, CAST(x AS DOUBLE PRECISION) AS x, CAST(x AS DECIMAL(6,2)) AS d FROM (VALUES (1, 2.75), (2, 3.25), (3, 3.00), (4, -1.75), (5, 4.50), (6, 5.50)) AS v(id, x)

CREATE TABLE rp_big AS SELECT CAST(id AS INTEGER) AS id, CAST(n AS BIGINT) AS n FROM (VALUES (1, 9223372036854775801), (2, 9223372036854775803), (3, 9223372036854775807), (4, 12), (5, 36028797018963971)) AS v(id, n)

CREATE TABLE rp_txt AS SELECT CAST(id AS INTEGER) AS id, CAST(s AS TEXT) AS s FROM (VALUES (1, '42'), (2, 'reed'), (3, 'REED'), (4, 'r_ed'), (5, 'r%d'), (6, '\ed'), (7, NULL), (8, '007'), (9, 'r.ed')) AS v(id, s)

CREATE TABLE rp_when AS SELECT CAST(id AS INTEGER) AS id, CAST(ts AS TIMESTAMP) AS ts FROM (VALUES (1, '2023-08-14 09:15:00.25'), (2, '2023-08-14 09:15:00.2504'), (3, '2023-08-14 21:40:00'), (4, '1969-12-31 22:45:00'), (5, '1955-03-02 06:00:07.5'), (6, NULL)) AS v(id, ts)

CREATE TABLE rp_flag AS SELECT CAST(id AS INTEGER) AS id, CAST(p AS BOOLEAN) AS p, CAST(q AS BOOLEAN) AS q FROM (VALUES (1, NULL, false), (2, NULL, true), (3, false, true), (4, true, true), (5, true, NULL), (6, false, false)) AS v(id, p, q)

CREATE TABLE rp_many AS SELECT CAST(i AS INTEGER) AS i, CAST(i % 97 AS INTEGER) AS k, CAST((i * 37) % 20011 AS INTEGER) AS v FROM generate_series(1, 20000) AS g(i)

-- A NULL among the correlated rows makes NOT IN unknown for that outer row only.
SELECT id FROM rp_boat b WHERE 99 NOT IN (SELECT cap FROM rp_slip s WHERE s.dock = b.dock)
= 1
= 2
= 3
= 6
= 7

-- A NULL that an inequality correlation excludes does not affect NOT IN.
SELECT id FROM rp_boat b WHERE crew NOT IN (SELECT cap FROM rp_slip s WHERE s.dock < b.dock)
= 1
= 2
= 4
= 6

-- A negated correlated IN stays unknown under OR.
SELECT id FROM rp_boat b WHERE NOT (crew IN (SELECT cap FROM rp_slip s WHERE s.dock < b.dock)) OR id = 7
= 1
= 2
= 4
= 6
= 7

-- NOT IN correlated on the compared column is never unknown.
SELECT id FROM rp_boat b WHERE crew NOT IN (SELECT cap FROM rp_slip s WHERE s.cap = b.crew)
= 2
= 3
= 4
= 7

-- A constant is not known to be absent from a subquery that holds NULL.
SELECT id FROM rp_boat WHERE 99 NOT IN (SELECT cap FROM rp_slip)
(no rows)

-- NOT IN keeps three-valued logic when compared with true.
SELECT id FROM rp_boat WHERE (crew NOT IN (SELECT cap FROM rp_slip)) = true
(no rows)

-- A filter on the outer key does not hide the subquery's NULL from NOT IN.
SELECT id FROM rp_boat WHERE crew > 4 AND crew NOT IN (SELECT cap FROM rp_slip)
(no rows)

-- NOT IN is unknown when an expression turns a non-null column into NULL.
SELECT a FROM (VALUES (1), (2), (3)) AS o(a) WHERE (NULLIF(a, 2) NOT IN (SELECT c FROM (VALUES (3), (8)) AS i(c))) IS NULL
= 2

-- NOT IN over a subquery with a NULL keeps no row.
SELECT id FROM rp_boat WHERE dock NOT IN (SELECT dock FROM rp_slip)
(no rows)

-- A NULL outer key fails NOT IN even when no subquery value is near the outer keys.
SELECT id FROM rp_boat WHERE dock NOT IN (SELECT id + 1000 FROM rp_slip)
= 1
= 2
= 3
= 4
= 5
= 7

-- An ungrouped aggregate gives EXISTS a row even when nothing matches.
SELECT id FROM rp_boat b WHERE EXISTS (SELECT max(cap) FROM rp_slip s WHERE s.dock = b.dock)
= 1
= 2
= 3
= 4
= 5
= 6
= 7

-- IN sees the zero count of an outer row without matches.
SELECT id FROM rp_boat b WHERE 0 IN (SELECT count(*) FROM rp_slip s WHERE s.dock = b.dock)
= 3
= 6
= 7

-- Expressions and HAVING over a correlated count see zero for no match.
SELECT id, (SELECT count(*) + 100 FROM rp_slip s WHERE s.dock = b.dock), (SELECT count(*) FROM rp_slip s WHERE s.dock = b.dock HAVING count(*) = 0) FROM rp_boat b
= 1 | 102 | NULL
= 2 | 102 | NULL
= 3 | 100 | 0
= 4 | 102 | NULL
= 5 | 102 | NULL
= 6 | 100 | 0
= 7 | 100 | 0

-- OFFSET inside a correlated EXISTS skips matches for each outer row.
SELECT id FROM rp_boat b WHERE EXISTS (SELECT 1 FROM rp_slip s WHERE s.cap > b.crew OFFSET 2)
= 1
= 5
= 6

-- A LIMIT on an uncorrelated join input inside EXISTS is kept.
SELECT id FROM rp_boat b WHERE EXISTS (SELECT 1 FROM (SELECT * FROM rp_slip s WHERE s.dock = b.dock) m JOIN (SELECT id FROM rp_slip ORDER BY id LIMIT 1) f ON f.id = m.id)
= 1
= 2

-- A correlated ROLLUP always has its total row.
SELECT id, EXISTS (SELECT 1 FROM rp_slip s WHERE s.dock = b.dock GROUP BY ROLLUP (s.dock)) FROM rp_boat b
= 1 | true
= 2 | true
= 3 | true
= 4 | true
= 5 | true
= 6 | true
= 7 | true

-- A correlated filter on the nullable side applies before the outer join.
SELECT id, EXISTS (SELECT 1 FROM rp_slip a LEFT JOIN (SELECT * FROM rp_slip s WHERE s.dock = b.dock) m ON m.id = a.id WHERE a.id = 11 AND m.id IS NULL) FROM rp_boat b
= 1 | false
= 2 | false
= 3 | true
= 4 | true
= 5 | true
= 6 | true
= 7 | true

-- ANY and ALL tell the outer column from the same table's inner column.
SELECT id, id > ANY (SELECT id FROM rp_boat), id >= ALL (SELECT id FROM rp_boat) FROM rp_boat
= 1 | false | false
= 2 | true | false
= 3 | true | false
= 4 | true | false
= 5 | true | false
= 6 | true | false
= 7 | true | true

-- A correlated scalar subquery needs no aggregate when it has one row at most.
SELECT id, (SELECT s.id FROM rp_slip s WHERE s.cap = b.crew) FROM rp_boat b
= 1 | 11
= 2 | NULL
= 3 | NULL
= 4 | NULL
= 5 | 11
= 6 | 16
= 7 | NULL

-- A correlated scalar subquery with two rows is an error.
SELECT id, (SELECT s.id FROM rp_slip s WHERE s.dock = b.dock) FROM rp_boat b
!

-- The merged key of a full join comes from whichever side is present.
SELECT dock, count(*) FROM rp_boat FULL JOIN rp_slip USING (dock) GROUP BY dock
= 10 | 4
= 20 | 4
= 30 | 1
= 40 | 1
= 50 | 1
= NULL | 2

-- The merged key of a right join can be filtered on.
SELECT dock, cap FROM rp_boat RIGHT JOIN rp_slip USING (dock) WHERE dock = 50
= 50 | 8

-- A nested IS TRUE does not turn a left join into an inner join.
SELECT b.id, s.id FROM rp_boat b LEFT JOIN rp_slip s ON s.dock = b.dock WHERE ((s.cap > 3) IS TRUE) = false
= 1 | 11
= 2 | 11
= 3 | NULL
= 4 | 13
= 5 | 13
= 6 | NULL
= 7 | NULL

-- A function filter on the nullable side removes padded rows.
SELECT b.id, s.id FROM rp_boat b LEFT JOIN rp_slip s ON s.dock = b.dock WHERE abs(s.cap) > 3
= 1 | 12
= 2 | 12
= 4 | 14
= 5 | 14

-- Equality over a cross join never matches NULL with NULL.
SELECT count(*) FROM (SELECT b.dock AS x, s.dock AS y FROM rp_boat b CROSS JOIN rp_slip s) j WHERE x = y AND x + y IS NULL
= 0

-- Each join of a chain keeps its own treatment of NULL keys.
SELECT b.id, s.id, t.t FROM rp_boat b JOIN rp_slip s ON b.dock IS NOT DISTINCT FROM s.dock JOIN rp_tide t ON t.h = s.cap
= 1 | 12 | 1
= 2 | 12 | 1
= 4 | 14 | 10
= 5 | 14 | 10
= 6 | 16 | 2

-- A null-equal join keeps its NULL keys.
SELECT b.id, s.id FROM (SELECT * FROM rp_boat WHERE id > 5) b JOIN rp_slip s ON b.dock IS NOT DISTINCT FROM s.dock
= 6 | 16

-- A join on the second of two same-named columns filters that column.
SELECT o.id, j.bid FROM rp_slip o JOIN (SELECT b.id AS bid, s.id AS sid FROM rp_boat b LEFT JOIN rp_slip s ON s.dock = b.dock WHERE b.id + coalesce(s.id, 0) > 2) j ON j.sid = o.id WHERE o.cap = 6
= 12 | 1
= 12 | 2

-- A join keeps matches from both ends of a large input.
SELECT a.i, b.k FROM rp_many a JOIN rp_many b ON a.i = b.i WHERE b.v = 37 OR b.i = 19999
= 1 | 1
= 19999 | 17

-- A left join on an inequality pads only rows that match nowhere.
SELECT b.id, count(*), count(m.i) FROM rp_boat b LEFT JOIN rp_many m ON m.i > 19990 + b.crew * 2 GROUP BY b.id
= 1 | 4 | 4
= 2 | 1 | 0
= 3 | 1 | 0
= 4 | 1 | 0
= 5 | 4 | 4
= 6 | 6 | 6
= 7 | 1 | 0

-- Semi and anti joins keep key groups that span batches.
SELECT (SELECT count(*) FROM rp_many a WHERE EXISTS (SELECT 1 FROM rp_tide t WHERE t.h = a.k % 3)), (SELECT count(*) FROM rp_many a WHERE NOT EXISTS (SELECT 1 FROM rp_tide t WHERE t.h = a.k % 3))
= 13196 | 6804

-- A full join condition that is NULL leaves both rows unmatched.
SELECT b.id, s.id FROM rp_boat b FULL JOIN rp_slip s ON b.dock = s.dock AND b.crew < s.cap
= 1 | 12
= 2 | 12
= 3 | NULL
= 4 | NULL
= 5 | 14
= 6 | NULL
= 7 | NULL
= NULL | 11
= NULL | 13
= NULL | 15
= NULL | 16

-- A join condition may read columns that the output drops.
SELECT l.k, r.k FROM (VALUES (70, 4, 0), (2, 5, 9)) AS l(w, k, z) JOIN (VALUES (30, 4), (30, 5)) AS r(w, k) ON l.k = r.k AND l.w > r.w
= 4 | 4

-- Rows repeated by duplicate join keys are sorted again.
SELECT b.dock, s.id FROM rp_boat b JOIN (SELECT * FROM rp_slip ORDER BY dock, id LIMIT 100) s ON b.dock = s.dock ORDER BY b.dock, s.id
> 10 | 11
> 10 | 11
> 10 | 12
> 10 | 12
> 20 | 13
> 20 | 13
> 20 | 14
> 20 | 14

-- Ordered join inputs with duplicate keys do not make an ordered output.
SELECT b.dock, s.id FROM (SELECT * FROM rp_slip ORDER BY id LIMIT 5) s JOIN (SELECT * FROM rp_boat ORDER BY dock LIMIT 100) b ON b.dock = s.dock ORDER BY b.dock, s.id
> 10 | 11
> 10 | 11
> 10 | 12
> 10 | 12
> 20 | 13
> 20 | 13
> 20 | 14
> 20 | 14

-- A filtered left join is returned in the order asked for.
SELECT b.dock, b.id, s.id FROM rp_boat b LEFT JOIN rp_slip s ON b.dock = s.dock AND s.cap > b.crew ORDER BY b.dock, b.id, s.id
> 10 | 1 | 12
> 10 | 2 | 12
> 20 | 4 | NULL
> 20 | 5 | 14
> 30 | 3 | NULL
> 40 | 7 | NULL
> NULL | 6 | NULL

-- Fixing one side of an inequality join does not order the other.
SELECT s.cap FROM rp_boat b JOIN rp_slip s ON b.crew < s.cap WHERE b.crew = 2 ORDER BY s.cap
> 3
> 4
> 6
> 8

-- A right join on an inequality keeps right rows with NULL keys.
SELECT b.id, s.id FROM rp_boat b RIGHT JOIN rp_slip s ON b.id + 5 < s.cap
= 1 | 15
= 2 | 15
= NULL | 11
= NULL | 12
= NULL | 13
= NULL | 14
= NULL | 16

-- DISTINCT removes the repeats that a join makes of a unique key.
SELECT DISTINCT g.dock FROM (SELECT dock FROM rp_boat GROUP BY dock) g LEFT JOIN rp_slip s ON s.dock = g.dock
= 10
= 20
= 30
= 40
= NULL

-- A grouping key padded by an outer join no longer determines its aggregates.
SELECT g.dock, g.n, count(*) FROM rp_tide t LEFT JOIN (SELECT dock, min(id) AS n FROM rp_boat GROUP BY dock) g ON g.n = t.t GROUP BY g.dock, g.n ORDER BY g.dock, g.n
> 10 | 1 | 1
> 20 | 4 | 1
> 30 | 3 | 1
> 40 | 7 | 1
> NULL | 6 | 1
> NULL | NULL | 5

-- Keys unique in each branch are not unique in their union.
SELECT dock, sum(n) FROM (SELECT dock, count(*) AS n FROM rp_boat GROUP BY dock UNION ALL SELECT dock, count(*) FROM rp_slip GROUP BY dock) u GROUP BY dock
= 10 | 4
= 20 | 4
= 30 | 1
= 40 | 1
= 50 | 1
= NULL | 2

-- Unnesting repeats a key that was unique.
SELECT count(*) FROM rp_slip s JOIN (SELECT dock, unnest(ids) AS one FROM (SELECT dock, array_agg(id) AS ids FROM rp_boat GROUP BY dock) g) u ON u.dock = s.dock
= 8

-- A filter on an unnested value applies to the elements.
SELECT id, e FROM (SELECT id, unnest(ARRAY[crew, dock]) AS e FROM rp_boat) u WHERE e > 8 AND id > 3
= 4 | 20
= 5 | 20
= 7 | 40
= 7 | 9

-- Sorting a LIMIT with OFFSET keeps all of its rows.
SELECT id FROM (SELECT id, dock FROM rp_boat ORDER BY dock LIMIT 3 OFFSET 2) p ORDER BY dock, id
> 4
> 5
> 3

-- A window over an unordered LIMIT with OFFSET sees as many rows as the limit.
SELECT count(*), max(r) FROM (SELECT row_number() OVER (ORDER BY v) AS r FROM (SELECT v FROM rp_many WHERE k > 3 LIMIT 6 OFFSET 4) p) w
= 6 | 6

-- An OFFSET beneath GROUP BY skips rows in sorted order.
SELECT name, count(*) FROM (SELECT name, id FROM rp_boat ORDER BY id OFFSET 4) p GROUP BY name ORDER BY name
> Skua | 1
> auk | 1
> tern | 1

-- An outer OFFSET does not shorten an inner LIMIT.
SELECT dock, count(*) FROM (SELECT dock FROM rp_boat ORDER BY id LIMIT 6) p GROUP BY dock ORDER BY dock LIMIT 10 OFFSET 1
> 20 | 2
> 30 | 1
> NULL | 1

-- Limits on both inputs of a join survive an outer limit.
SELECT count(*) FROM (SELECT a.id FROM (SELECT id FROM rp_boat LIMIT 2) a CROSS JOIN (SELECT id FROM rp_slip LIMIT 3) b LIMIT 20) j
= 6

-- A LIMIT over several partitions counts rows of all of them.
SELECT count(*), count(i) FROM (SELECT i FROM (SELECT i FROM rp_many WHERE k = 1 UNION ALL SELECT v FROM rp_many WHERE k = 2) u LIMIT 9) p
= 9 | 9

-- OFFSET and LIMIT both apply to sorted groups.
SELECT k, count(*) FROM rp_many GROUP BY k ORDER BY k DESC LIMIT 2 OFFSET 3
> 93 | 206
> 92 | 206

-- A filter applies after the inner LIMIT.
SELECT id FROM (SELECT id, crew FROM rp_boat ORDER BY id LIMIT 3) p WHERE crew > 3
= 2

-- A LIMIT survives when its sort is already satisfied.
SELECT id + 1 FROM (SELECT id FROM rp_boat ORDER BY id LIMIT 6) p ORDER BY id LIMIT 2
> 2
> 3

-- A filtered top-k has no repeated rows.
SELECT v FROM rp_many WHERE k = 11 ORDER BY v LIMIT 4
> 89
> 195
> 301
> 407

-- A top-k with NULLS FIRST finds the NULLs.
SELECT h FROM rp_tide ORDER BY h NULLS FIRST LIMIT 4
> NULL
> NULL
> NULL
> 1

-- A filter that all non-null values pass still removes NULLs under LIMIT.
SELECT h FROM rp_tide WHERE h > 0 LIMIT 9
= 1
= 2
= 4
= 5
= 6
= 8
= 9

-- A group with a NULL maximum takes its place in a top-k.
SELECT dock, max(crew) AS m FROM rp_boat GROUP BY dock ORDER BY m DESC NULLS FIRST LIMIT 2
> 30 | NULL
> 40 | 9

-- A group with a NULL minimum is kept when the limit has room.
SELECT min(crew) AS m FROM rp_boat GROUP BY dock ORDER BY m NULLS LAST LIMIT 9
> 2
> 3
> 3
> 9
> NULL

-- DISTINCT with a limit keeps NULL as a value.
SELECT DISTINCT dock FROM rp_boat ORDER BY dock NULLS FIRST LIMIT 2
> NULL
> 10

-- Equality on a rounded value does not make the column constant.
SELECT id FROM rp_frac WHERE CAST(x AS INTEGER) = 3 ORDER BY x DESC
> 2
> 3
> 1

-- Equality on a date does not make its timestamps constant.
SELECT id FROM rp_when WHERE CAST(ts AS DATE) = DATE '2023-08-14' ORDER BY ts DESC
> 3
> 2
> 1

-- Sorted numbers are sorted again as text.
SELECT CAST(t AS TEXT) AS s FROM (SELECT t FROM rp_tide ORDER BY t LIMIT 20) p ORDER BY s LIMIT 3
> 1
> 10
> 2

-- AND of two sorted booleans is sorted again.
SELECT p AND q AS r FROM (SELECT p, q FROM rp_flag WHERE id < 5 ORDER BY p NULLS FIRST, q NULLS FIRST LIMIT 9) f ORDER BY r NULLS FIRST
> NULL
> false
> false
> true

-- A negated sorted column puts NULLs where the outer sort asks.
SELECT -h AS n FROM (SELECT h FROM rp_tide ORDER BY h NULLS LAST LIMIT 20) p ORDER BY n DESC NULLS FIRST
> NULL
> NULL
> NULL
> -1
> -2
> -4
> -5
> -6
> -8
> -9

-- A sum of sorted columns that overflows is an error.
SELECT n + n AS s FROM (SELECT n FROM rp_big ORDER BY n LIMIT 9) p ORDER BY s
!

-- A constant that differs between union branches still orders the rows.
SELECT 9 AS src, id FROM rp_boat WHERE id < 3 UNION ALL SELECT 8, id FROM rp_slip WHERE id < 13 ORDER BY src, id
> 8 | 11
> 8 | 12
> 9 | 1
> 9 | 2

-- A union can be ordered by the second copy of a column.
SELECT id, id AS twin FROM rp_boat WHERE id > 5 UNION ALL SELECT id, id FROM rp_slip WHERE id < 13 ORDER BY twin DESC
> 12 | 12
> 11 | 11
> 7 | 7
> 6 | 6

-- INTERSECT ALL keeps the smaller number of copies.
SELECT crew FROM rp_boat INTERSECT ALL SELECT cap FROM rp_slip
= 2
= 3
= NULL

-- EXCEPT ALL removes one copy for each match.
SELECT crew FROM rp_boat EXCEPT ALL SELECT cap FROM rp_slip
= 3
= 5
= 7
= 9

-- ROLLUP over no rows has its total row.
SELECT dock, count(*), sum(crew) FROM rp_boat WHERE id > 99 GROUP BY ROLLUP (dock)
= NULL | 0 | NULL

-- The total row of an empty CUBE is counted.
SELECT count(*) FROM (SELECT max(crew) FROM rp_boat WHERE false GROUP BY CUBE (dock)) c
= 1

-- A grouping set named twice gives its rows twice.
SELECT dock, count(*) FROM rp_boat WHERE dock < 25 GROUP BY GROUPING SETS ((dock), (dock), ())
= 10 | 2
= 10 | 2
= 20 | 2
= 20 | 2
= NULL | 4

-- A NULL key and the total are separate groups.
SELECT dock, GROUPING(dock), count(*) FROM rp_slip GROUP BY CUBE (dock)
= 10 | 0 | 2
= 20 | 0 | 2
= 50 | 0 | 1
= NULL | 0 | 1
= NULL | 1 | 6

-- A count over a sorted anti join is not taken from an estimate.
SELECT count(*) FROM (SELECT dock FROM rp_boat b WHERE crew > (SELECT min(cap) FROM rp_slip) AND NOT EXISTS (SELECT 1 FROM rp_slip s WHERE s.dock = b.dock) GROUP BY dock ORDER BY dock LIMIT 5) c
= 1

-- The extremes of a difference come from the rows.
SELECT min(t - h), max(t - h) FROM rp_tide
= -5 | 7

-- A maximum does not filter the rows of the aggregates beside it.
SELECT max(i), count(*), sum(k) FROM rp_many WHERE v > 100
= 20000 | 19900 | 954672

-- An extreme of a column does not filter the rows of an extreme of an expression.
SELECT min(i), max(k), min(v + 1) FROM rp_many WHERE v > 3
= 1 | 96 | 5

-- Minimum and maximum ignore a branch that is all NULL.
SELECT min(x), max(x) FROM (SELECT CAST(NULL AS INTEGER) AS x FROM rp_boat UNION ALL SELECT v FROM rp_many WHERE k = 5) u
= 79 | 19984

-- Filters on an aggregate and on a key both apply.
SELECT dock, n FROM (SELECT dock, count(*) AS n FROM rp_boat GROUP BY dock) g WHERE n = 1 AND dock > 15
= 30 | 1
= 40 | 1

-- A filter on a random grouping key sees the key that was grouped.
SELECT c FROM (SELECT random() < 0.5 AS c, count(*) AS n FROM rp_many GROUP BY 1) g WHERE c
= true

-- A filter on a random column sees the value that is returned.
SELECT max(r) < 0.4 FROM (SELECT i, random() AS r FROM rp_many GROUP BY i) g WHERE r < 0.4
= true

-- DuckDB
-- A field of a random struct has one value in each row.
SELECT bool_and(s.r < 0.4) FROM (SELECT s FROM (SELECT {'r': random()} AS s FROM rp_many) a WHERE s.r < 0.4) b
= true

-- DuckDB
-- A column recomputed under its own name keeps the new value beside a struct field.
SELECT id, s.w FROM (SELECT id * -2 AS id, s FROM (SELECT id, {'w': name} AS s FROM rp_boat ORDER BY id LIMIT 3) a WHERE id > 0 LIMIT 9) b
= -2 | tern
= -4 | gull
= -6 | NULL

-- DuckDB
-- Swapped column names stay swapped beside a struct field.
SELECT id, crew, s.w FROM (SELECT crew AS id, id AS crew, s FROM (SELECT id, crew, {'w': name} AS s FROM rp_boat LIMIT 99) a) b WHERE id > 5
= 7 | 4 | wren
= 9 | 7 | auk

-- DuckDB
-- A filter on a struct field applies.
SELECT id FROM (SELECT id, {'c': crew, 'w': name} AS s FROM rp_boat LIMIT 99) a WHERE s.c = 3
= 1
= 5

-- A column named like an expression is not that expression.
SELECT id + crew, "id + crew" FROM (SELECT id, crew, 0 AS "id + crew" FROM rp_boat) b WHERE id = 2
= 7 | 0

-- Interval subtraction groups to the left.
SELECT INTERVAL '9 days' - INTERVAL '4 days' - INTERVAL '2 days', INTERVAL '9 days' - (INTERVAL '4 days' - INTERVAL '2 days')
= 3 days | 7 days

-- Two opposite orders of array_agg are both kept.
SELECT array_to_string(array_agg(i ORDER BY i), ','), array_to_string(array_agg(i ORDER BY i DESC), ',') FROM rp_many WHERE i % 4500 = 0
= 4500,9000,13500,18000 | 18000,13500,9000,4500

-- Metrics
-- Each string_agg follows its own order.
SELECT string_agg(name, '/' ORDER BY id), string_agg(name, '/' ORDER BY id DESC), string_agg(name, '/' ORDER BY crew, id) FROM rp_boat
= tern/gull/wren/tern/Skua/auk | auk/Skua/tern/wren/gull/tern | Skua/tern/tern/gull/wren/auk

-- array_agg can be distinct and ordered.
SELECT array_to_string(array_agg(DISTINCT crew ORDER BY crew DESC), ',', '?') FROM rp_boat
= ?,9,7,5,3,2

-- Metrics
-- A grouped distinct bit_xor takes each value once.
SELECT dock IS NULL, bit_xor(DISTINCT crew), bit_xor(crew) FROM rp_boat GROUP BY dock IS NULL
= false | 8 | 11
= true | 2 | 2

-- Two distinct counts in one grouping are independent.
SELECT k % 2, count(DISTINCT CAST(v % 11 AS TEXT)), count(DISTINCT CAST(k AS TEXT)) FROM rp_many GROUP BY k % 2
= 0 | 11 | 49
= 1 | 11 | 48

-- Groups can be ordered by an aggregate that is not selected.
SELECT dock, min(id) + max(id) FROM rp_boat GROUP BY dock ORDER BY sum(id) DESC, dock
> 20 | 9
> 40 | 14
> NULL | 12
> 10 | 3
> 30 | 6

-- Variance ignores partitions that give it no value.
SELECT k, round(CAST(var_samp(CASE WHEN i > 19700 THEN i END) AS DECIMAL(18,4)), 2) FROM rp_many WHERE k < 2 GROUP BY k
= 0 | 9409.00
= 1 | 9409.00

-- Metrics
-- NaN is the greatest value of a group wherever it comes.
SELECT g, min(x), max(x) FROM rp_flo WHERE g IN (2, 3) GROUP BY g
= 2 | 2.5 | NaN
= 3 | -4 | NaN

-- Metrics
-- A group of one infinity has it as both extremes.
SELECT g, min(x), max(x) FROM rp_flo WHERE g > 3 GROUP BY g
= 4 | Infinity | Infinity
= 5 | -Infinity | -Infinity
= 6 | NULL | NULL

-- All NaNs count as one distinct value.
SELECT g, count(DISTINCT x), count(x) FROM rp_flo WHERE g < 4 GROUP BY g
= 1 | 1 | 2
= 2 | 2 | 3
= 3 | 2 | 2

-- Both zeros are equal in comparisons.
SELECT id, x = 0, x >= 0, x < 0, x IS DISTINCT FROM 0 FROM rp_flo WHERE g = 1
= 1 | true | true | false | false
= 2 | true | true | false | false

-- Both zeros are in a long IN list that holds zero.
SELECT id FROM rp_flo WHERE x IN (0, 11, 12, 13, 14, 15)
= 1
= 2

-- Both zeros are one group and one join key.
SELECT (SELECT count(*) FROM (SELECT DISTINCT x FROM rp_flo WHERE g = 1) d), (SELECT count(*) FROM rp_flo a JOIN rp_flo b ON a.x = b.x WHERE a.g = 1)
= 1 | 4

-- Both zeros are peers in a window.
SELECT id, rank() OVER (ORDER BY x), count(*) OVER (PARTITION BY x) FROM rp_flo WHERE g < 3
= 1 | 1 | 2
= 10 | 4 | 2
= 2 | 1 | 2
= 3 | 4 | 2
= 4 | 3 | 1

-- Bounds of either zero agree with each other.
SELECT id FROM rp_flo WHERE x = CAST('-0' AS DOUBLE PRECISION) AND x >= 0
= 1
= 2

-- A computed NaN equals NaN and is above every number.
SELECT x - x = CAST('NaN' AS DOUBLE PRECISION), x / x > 1000, -(x - x) > 1000 FROM rp_flo WHERE id = 7
= true | true | true

-- NaN passes a bound above every number in the table.
SELECT id FROM rp_nan WHERE x > 50
= 2

-- NaN differs from the only number in the table.
SELECT (SELECT count(*) FROM rp_nan WHERE x = 6.5), (SELECT count(*) FROM rp_nan WHERE x <> 6.5), (SELECT max(x) FROM rp_nan)
= 2 | 1 | NaN

-- Equality finds a decimal value.
SELECT id FROM rp_frac WHERE d = 3.25
= 2

-- DuckDB
-- lead that ignores NULLs counts across a run of them.
SELECT t, lead(h, 2 IGNORE NULLS) OVER (ORDER BY t) FROM rp_tide
= 1 | 8
= 10 | NULL
= 2 | 5
= 3 | 9
= 4 | 1
= 5 | 1
= 6 | 1
= 7 | 4
= 8 | NULL
= 9 | NULL

-- DuckDB
-- A LIMIT does not hide later rows from a lead that ignores NULLs.
SELECT t, lead(h IGNORE NULLS) OVER (ORDER BY t ROWS UNBOUNDED PRECEDING) FROM rp_tide WHERE t > 3 ORDER BY t LIMIT 1
> 4 | 9

-- A LIMIT does not hide later rows from lead or a negative lag.
SELECT t, lead(h) OVER w, lag(h, -2) OVER w FROM rp_tide WINDOW w AS (ORDER BY t ROWS UNBOUNDED PRECEDING) ORDER BY t LIMIT 2
> 1 | 2 | 8
> 2 | 8 | 5

-- A sliding extreme over only NULLs is NULL.
SELECT t, min(h) OVER w, max(h) OVER w FROM rp_tide WINDOW w AS (ORDER BY t ROWS 1 PRECEDING)
= 1 | 6 | 6
= 10 | 4 | 4
= 2 | 2 | 6
= 3 | 2 | 8
= 4 | 5 | 8
= 5 | 5 | 5
= 6 | NULL | NULL
= 7 | 9 | 9
= 8 | 1 | 9
= 9 | 1 | 1

-- A sliding mean over only NULLs is NULL.
SELECT t, avg(CAST(h AS DOUBLE PRECISION)) OVER (ORDER BY t ROWS 1 PRECEDING) FROM rp_tide
= 1 | 6
= 10 | 4
= 2 | 4
= 3 | 5
= 4 | 6.5
= 5 | 5
= 6 | NULL
= 7 | 9
= 8 | 5
= 9 | 1

-- A frame after an empty one holds only its own rows.
SELECT t, sum(h) OVER w, count(*) OVER w FROM rp_tide WHERE h IS NOT NULL WINDOW w AS (ORDER BY t RANGE BETWEEN 1 PRECEDING AND 1 PRECEDING)
= 1 | NULL | 0
= 10 | NULL | 0
= 2 | 6 | 1
= 3 | 2 | 1
= 4 | 8 | 1
= 7 | NULL | 0
= 8 | 9 | 1

-- DuckDB
-- A sliding distinct sum skips NULLs and is NULL without values.
SELECT t, sum(DISTINCT h % 3) OVER (ORDER BY t ROWS 1 PRECEDING) FROM rp_tide
= 1 | 0
= 10 | 1
= 2 | 2
= 3 | 2
= 4 | 2
= 5 | 2
= 6 | NULL
= 7 | 0
= 8 | 1
= 9 | 1

-- DuckDB
-- A sliding median forgets every row that leaves.
SELECT id, median(CAST(crew AS DOUBLE PRECISION)) OVER (ORDER BY crew RANGE 1 PRECEDING) FROM rp_boat WHERE crew IS NOT NULL
= 1 | 3
= 2 | 5
= 4 | 7
= 5 | 3
= 6 | 2
= 7 | 9

-- Covariance works over a sliding frame.
SELECT t, round(CAST(covar_pop(h, t) OVER (ORDER BY t ROWS 1 PRECEDING) AS DECIMAL(12,4)), 2) FROM rp_tide
= 1 | 0.00
= 10 | 0.00
= 2 | -1.00
= 3 | 1.50
= 4 | -0.75
= 5 | 0.00
= 6 | NULL
= 7 | 0.00
= 8 | -2.00
= 9 | 0.00

-- array_agg works over a sliding frame.
SELECT t, array_to_string(array_agg(h) OVER (ORDER BY t ROWS 1 PRECEDING), ',', '?') FROM rp_tide
= 1 | 6
= 10 | ?,4
= 2 | 6,2
= 3 | 2,8
= 4 | 8,5
= 5 | 5,?
= 6 | ?,?
= 7 | ?,9
= 8 | 9,1
= 9 | 1,?

-- A RANGE bound past the largest integer reaches the partition's end.
SELECT id, count(*) OVER (ORDER BY n RANGE BETWEEN CURRENT ROW AND 9 FOLLOWING) FROM rp_big
= 1 | 3
= 2 | 2
= 3 | 1
= 4 | 1
= 5 | 1

-- A negative RANGE offset is an error.
SELECT count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL '-2 hours' PRECEDING AND CURRENT ROW) FROM rp_when
!

-- A frame offset may be a constant expression.
SELECT t, sum(h) OVER (ORDER BY t RANGE BETWEEN 1 + 1 PRECEDING AND CURRENT ROW) FROM rp_tide
= 1 | 6
= 10 | 5
= 2 | 8
= 3 | 16
= 4 | 15
= 5 | 13
= 6 | 5
= 7 | 9
= 8 | 10
= 9 | 10

-- ntile fills its first buckets first and numbers them without gaps.
SELECT t, ntile(4) OVER (ORDER BY t), ntile(500) OVER (ORDER BY t) FROM rp_tide
= 1 | 1 | 1
= 10 | 4 | 10
= 2 | 1 | 2
= 3 | 1 | 3
= 4 | 2 | 4
= 5 | 2 | 5
= 6 | 2 | 6
= 7 | 3 | 7
= 8 | 3 | 8
= 9 | 4 | 9

-- The default of lag may be a column.
SELECT t, lag(h, 2, t) OVER (ORDER BY t) FROM rp_tide
= 1 | 1
= 10 | 1
= 2 | 2
= 3 | 6
= 4 | 2
= 5 | 8
= 6 | 5
= 7 | NULL
= 8 | NULL
= 9 | 9

-- A sliding sum may exceed the precision of its column.
SELECT id, sum(d) OVER (ORDER BY id ROWS 1 PRECEDING) FROM (SELECT id, CAST(97.5 AS DECIMAL(3,1)) AS d FROM rp_nan) n
= 1 | 97.5
= 2 | 195.0
= 3 | 195.0

-- A recursive query keeps a column that only its step reads.
WITH RECURSIVE r(step, w) AS (SELECT 1, 50 UNION ALL SELECT 7, 60 FROM r WHERE step = 1) SELECT w FROM r
= 50
= 60

-- A union under WITH RECURSIVE that does not name itself is a plain union.
WITH RECURSIVE r AS (SELECT id FROM rp_boat WHERE id > 99 UNION ALL SELECT 5) SELECT id FROM r
= 5

-- A recursive term with extra columns is an error.
WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1, n FROM r WHERE n < 3) SELECT * FROM r
!

-- A recursive query can be sorted and grouped by its first term's names.
WITH RECURSIVE r AS (SELECT CAST('o' AS TEXT) AS s UNION ALL SELECT s || 'x' FROM r WHERE length(s) < 3) SELECT s, count(*) FROM r GROUP BY s ORDER BY s DESC
> oxx | 1
> ox | 1
> o | 1

-- An ambiguous ORDER BY name is an error.
SELECT * FROM rp_boat JOIN rp_slip USING (dock) ORDER BY id
!

-- DISTINCT can be ordered by the source name of an aliased column.
SELECT DISTINCT dock AS place FROM rp_boat ORDER BY dock
> 10
> 20
> 30
> 40
> NULL

-- A filter applies after DISTINCT ON has chosen its rows.
SELECT id FROM (SELECT DISTINCT ON (dock) dock, id, crew FROM rp_boat ORDER BY dock, id) d WHERE crew = 3
= 1

-- Algebraic identities keep NULL.
SELECT power(crew, 0), crew * 0, crew IN (1) AND crew IN (2), crew NOT IN (1) OR crew NOT IN (2) FROM rp_boat WHERE id = 3
= NULL | NULL | NULL | NULL

-- DuckDB
-- A NULL element does not make array_has unknown.
SELECT id, array_has([crew, 5], 7) FROM rp_boat WHERE id IN (3, 4)
= 3 | false
= 4 | true

-- A NULL in an IN list makes a miss unknown.
SELECT id, crew IN (3, NULL), crew NOT IN (3, 20, 21, 22, 23, NULL) FROM rp_boat WHERE id < 4
= 1 | true | false
= 2 | NULL | NULL
= 3 | NULL | NULL

-- A row comparison that hangs on a NULL field is unknown.
SELECT id, (dock, crew) IN ((10, NULL), (20, 7)), (dock, crew) = (30, 1) FROM rp_boat
= 1 | NULL | false
= 2 | NULL | false
= 3 | false | NULL
= 4 | true | false
= 5 | false | false
= 6 | NULL | false
= 7 | false | false

-- Unary minus is not a bitwise complement.
SELECT id, (-id) & id, (-id) | id, -(id & 6) FROM rp_boat WHERE id > 4
= 5 | 1 | -1 | -4
= 6 | 2 | -2 | -6
= 7 | 1 | -1 | -6

-- CASE with ELSE false guards a cast.
SELECT id FROM rp_txt WHERE CASE WHEN s ~ '^[0-9]+$' THEN CAST(s AS INTEGER) > 10 ELSE false END
= 1

-- COALESCE does not evaluate arguments after a non-null one.
SELECT id, COALESCE(crew, 12 / (id - 1)) FROM rp_boat WHERE id < 4
= 1 | 3
= 2 | 5
= 3 | 6

-- A CASE branch is not evaluated for rows that do not take it.
SELECT id, CASE WHEN id > 99 THEN 5 / (id - id) ELSE 1 END, CASE WHEN id < 99 THEN 2 ELSE 5 / (id - id) END FROM rp_nan
= 1 | 1 | 2
= 2 | 1 | 2
= 3 | 1 | 2

-- CASE takes the first true branch even if a later one is constant.
SELECT CASE WHEN NOT max(id) IS NULL THEN 10 WHEN NULL IS NULL THEN 20 END FROM rp_boat
= 10

-- NULLIF has the type that its comparison gives its first argument.
SELECT NULLIF(id, CAST(NULL AS REAL)) / 2 FROM rp_boat WHERE id = 7
= 3.5

-- A number cast to text is compared as text.
SELECT id, CAST(id AS TEXT) = '07', CAST(dock AS TEXT) < '5' FROM rp_boat WHERE id = 7
= 7 | false | true

-- A comparison sees the rounded value of a narrowing cast.
SELECT id FROM rp_frac WHERE CAST(d AS DECIMAL(6,0)) = 3
= 1
= 2
= 3

-- A comparison sees the reduced precision of a timestamp.
SELECT id FROM rp_when WHERE CAST(ts AS TIMESTAMP(3)) = TIMESTAMP '2023-08-14 09:15:00.25'
= 1
= 2

-- Timestamps of two precisions are compared in the finer.
SELECT id, ts = CAST(ts AS TIMESTAMP(3)) FROM rp_when WHERE id < 4
= 1 | true
= 2 | false
= 3 | true

-- DuckDB
-- A TRY_CAST that overflows makes its comparison unknown.
SELECT id FROM rp_big WHERE TRY_CAST(n AS INTEGER) > 3
= 4

-- A comparison keeps the shift of a time zone.
SELECT id FROM rp_when WHERE ts AT TIME ZONE 'Asia/Tokyo' = TIMESTAMPTZ '2023-08-14 12:40:00+00'
= 3

-- AT TIME ZONE turns an instant into a local time and back.
SELECT (ts AT TIME ZONE 'UTC') AT TIME ZONE 'America/Lima', ts AT TIME ZONE 'America/Lima' FROM rp_when WHERE id = 3
= 2023-08-14 16:40:00 | 2023-08-15 02:40:00+00

-- A cast to timestamptz keeps the instant.
SELECT CAST('2023-02-03 04:05:06-03' AS TIMESTAMPTZ), CAST(CAST('2023-02-03 04:05:06-03' AS TIMESTAMPTZ) AT TIME ZONE 'Asia/Dubai' AS TIMESTAMP)
= 2023-02-03 07:05:06+00 | 2023-02-03 11:05:06

-- A time on a bin's edge before 1970 starts that bin.
SELECT id, date_bin(INTERVAL '15 minutes', ts, TIMESTAMP '1970-01-01 00:00:00') FROM rp_when WHERE id IN (4, 5)
= 4 | 1969-12-31 22:45:00
= 5 | 1955-03-02 06:00:00

-- A time before 1970 belongs to its own day.
SELECT id, CAST(ts AS DATE), date_trunc('second', ts), date_trunc('hour', ts) FROM rp_when WHERE id IN (4, 5)
= 4 | 1969-12-31 | 1969-12-31 22:45:00 | 1969-12-31 22:00:00
= 5 | 1955-03-02 | 1955-03-02 06:00:07 | 1955-03-02 06:00:00

-- A part of an interval is that field alone.
SELECT date_part('second', INTERVAL '2 hours 7 seconds'), date_part('minute', INTERVAL '135 minutes'), date_part('month', INTERVAL '27 months')
= 7 | 15 | 3

-- The epoch of an interval is its whole length.
SELECT date_part('epoch', INTERVAL '1 day 20 minutes'), date_part('epoch', INTERVAL '1 year')
= 87600 | 31557600

-- The seconds of a timestamp include the fraction.
SELECT date_part('second', ts) FROM rp_when WHERE id = 5
= 7.5

-- Intervals compare by their length.
SELECT INTERVAL '1 month' < INTERVAL '45 days', INTERVAL '2 days' = INTERVAL '48 hours', INTERVAL '1 day' < INTERVAL '30 hours'
= true | true | true

-- A difference of timestamps is an interval.
SELECT id, ts - TIMESTAMP '2023-08-12 20:00:00', ts - TIMESTAMP '2023-08-12 20:00:00' > INTERVAL '2 days' FROM rp_when WHERE id IN (1, 3)
= 1 | 1 day 13:15:00.25 | false
= 3 | 2 days 01:40:00 | true

-- smallint overflow is an error.
SELECT CAST(id AS SMALLINT) + CAST(32765 AS SMALLINT) FROM rp_boat
!

-- bigint overflow is an error.
SELECT n + 1 FROM rp_big
!

-- integer overflow in the middle of an expression is an error.
SELECT i * i * i / i FROM rp_many WHERE i = 5000
!

-- Casts to integer round.
SELECT id, CAST(x AS INTEGER), CAST(d AS INTEGER) FROM rp_frac
= 1 | 3 | 3
= 2 | 3 | 3
= 3 | 3 | 3
= 4 | -2 | -2
= 5 | 4 | 5
= 6 | 6 | 6

-- A cast to a bounded varchar cuts the text.
SELECT CAST(name AS VARCHAR(3)) FROM rp_boat WHERE id = 4
= wre

-- Rounding may add a digit.
SELECT round(CAST(99.96 AS DECIMAL(4,2)), 1), round(CAST(-9.5 AS DECIMAL(2,1))), ceil(CAST(9.1 AS DECIMAL(2,1)))
= 100.0 | -10 | 10

-- A large decimal rounds exactly.
SELECT round(CAST('581203377149.265' AS DECIMAL(30,6)), 2)
= 581203377149.27

-- A large decimal truncates exactly.
SELECT trunc(CAST('36028797018963971.8' AS DECIMAL(22,1)))
= 36028797018963971

-- A large integer rounded to places keeps its digits.
SELECT CAST(round(n, 1) AS BIGINT) FROM rp_big WHERE id = 5
= 36028797018963971

-- Millpond
SELECT round(avg(d), 1) FROM (SELECT CAST('90000000000000000000000000000000000' AS DECIMAL(36,0)) AS d FROM rp_nan) n
!

-- A power of a decimal keeps its fraction.
SELECT CAST(power(CAST(1.5 AS DECIMAL(2,1)), 3) AS DECIMAL(10,4)), CAST(power(CAST(4 AS DECIMAL(2,0)), -2) AS DECIMAL(10,4))
= 3.3750 | 0.0625

-- atan2 of integers has double precision.
SELECT CAST(atan2(id, 3) AS DECIMAL(14,12)) FROM rp_boat WHERE id = 7
= 1.165904540510

-- A quotient of decimal sums keeps enough digits.
SELECT round(sum(d * (1 - d)) / sum(d * 7), 5) FROM rp_frac
= -0.52536

-- Text with a very long fraction casts to a decimal.
SELECT CAST('3.' || repeat('6', 90) AS DECIMAL(10,3))
= 3.667

-- Text rounds to a decimal away from zero.
SELECT CAST('4.678' AS DECIMAL(5,2)), CAST('-4.675' AS DECIMAL(5,2)), CAST('-0.5' AS DECIMAL(5,0))
= 4.68 | -4.68 | -1

-- Text with an exponent casts to a decimal.
SELECT CAST('2.5e2' AS DECIMAL(8,2)), CAST('375E-2' AS DECIMAL(8,2))
= 250.00 | 3.75

-- Spaces around a number are ignored by a cast.
SELECT CAST('  ' || s || ' ' AS INTEGER), CAST(' ' || s AS DOUBLE PRECISION) FROM rp_txt WHERE id = 1
= 42 | 42

-- Fractions of interval units carry into smaller units.
SELECT INTERVAL '1.5 months', INTERVAL '0.1 days', INTERVAL '2.000003 seconds'
= 1 mon 15 days | 02:24:00 | 00:00:02.000003

-- The caret is a power and binds tighter than a product.
SELECT CAST(3 ^ 2 AS INTEGER), CAST(2 * 3 ^ 2 AS INTEGER), CAST(-id ^ 2 AS INTEGER) FROM rp_boat WHERE id = 4
= 9 | 18 | 16

-- Replacing empty text changes nothing.
SELECT replace(name, '', '-') FROM rp_boat WHERE id = 4
= wren

-- Millpond
SELECT array_length(CAST(ARRAY[] AS INTEGER[]), 1), (ARRAY[id, dock])[-1] FROM rp_boat WHERE id = 4
= NULL | 20

-- The square root of a negative number is an error.
SELECT sqrt(x) FROM rp_frac
!

-- SIMILAR TO has SQL wildcards and matches the whole text.
SELECT id, s SIMILAR TO 'r_e%', s SIMILAR TO 'ee', s SIMILAR TO 'r.ed' FROM rp_txt
= 1 | false | false | false
= 2 | true | false | false
= 3 | false | false | false
= 4 | true | false | false
= 5 | false | false | false
= 6 | false | false | false
= 7 | NULL | NULL | NULL
= 8 | false | false | false
= 9 | true | false | true

-- A pattern that matches anything is unknown for NULL.
SELECT id, s ~ '.*', s !~ '.*', s LIKE '%' FROM rp_txt WHERE id IN (2, 7)
= 2 | true | false | true
= 7 | NULL | NULL | NULL

-- An anchored pattern may ignore case.
SELECT id, s ~* '^reed$', s ~* '^(reed|42)$', s ~ '^r_ed$' FROM rp_txt WHERE id < 5
= 1 | false | true | false
= 2 | true | true | false
= 3 | true | true | false
= 4 | false | false | true

-- starts_with has no wildcards.
SELECT id FROM rp_txt WHERE starts_with(s, 'r_') OR starts_with(s, 'r%') OR starts_with(s, '\')
= 4
= 5
= 6

-- A doubled backslash in LIKE is one backslash.
SELECT id FROM rp_txt WHERE s LIKE '\\%'
= 6

-- LIKE may have another escape or none.
SELECT id, s LIKE 'r#%d' ESCAPE '#', s LIKE '\e_' ESCAPE '' FROM rp_txt WHERE id IN (2, 5, 6)
= 2 | false | false
= 5 | true | false
= 6 | false | true

-- Negative lengths cut or empty the text.
SELECT '<' || lpad(name, -2, '*') || '>', left(name, -1), right(name, -1) FROM rp_boat WHERE id = 4
= <> | wre | ren

-- An anchored replacement leaves text that does not match alone.
SELECT regexp_replace(s, '^r(.)e.*$', '\1') FROM rp_txt WHERE id IN (2, 4, 5)
= _
= e
= r%d

-- Digits and dollars in a replacement are plain text.
SELECT regexp_replace(s, '(e+)', '7\1x'), regexp_replace(s, '(e+)', '$1') FROM rp_txt WHERE id = 2
= r7eexd | r$1d

-- DuckDB
-- array_has is false for an empty list and unknown for a NULL one.
SELECT n, array_has(l, 4) FROM (VALUES (1, [4, 5]), (2, []), (3, NULL)) AS v(n, l)
= 1 | true
= 2 | false
= 3 | NULL

-- array_position finds a NULL element.
SELECT array_position(ARRAY[id, crew], NULL), array_position(ARRAY[id, crew, id], 3, 2) FROM rp_boat WHERE id = 3
= 2 | 3

-- Appending or joining to a NULL array gives the other part.
SELECT array_to_string(array_append(CAST(NULL AS INTEGER[]), id), ','), array_to_string(array_cat(ARRAY[id], CAST(NULL AS INTEGER[])), ',') FROM rp_boat WHERE id = 3
= 3 | 3

-- DuckDB
-- A list can be sorted either way with NULLs placed.
SELECT array_to_string(array_sort([id, dock, crew], 'DESC', 'NULLS LAST'), ',') FROM rp_boat WHERE id IN (1, 2)
= 10,3,1
= 10,5,2

-- IS DISTINCT FROM binds tighter than AND and OR.
SELECT id, p IS DISTINCT FROM true AND q, p IS NOT DISTINCT FROM false OR q FROM rp_flag
= 1 | false | false
= 2 | true | true
= 3 | true | true
= 4 | false | true
= 5 | false | NULL
= 6 | false | true

-- Null-equal conditions can be joined by AND without brackets.
SELECT b.id, s.id FROM rp_boat b JOIN rp_slip s ON b.dock IS NOT DISTINCT FROM s.dock AND b.crew IS NOT DISTINCT FROM s.cap
= 1 | 11
= 6 | 16

-- Bitwise complement binds looser than addition.
SELECT ~id + 3 FROM rp_boat WHERE id = 4
= -8

-- Bitwise operators share one precedence and group to the left.
SELECT id | 2 & 3, 1 << id + 1, id & 6 >> 1 FROM rp_boat WHERE id = 4
= 2 | 32 | 2

-- DuckDB
-- Integer division binds like a product.
SELECT id // 2 + 1, id // 2 * 2 FROM rp_boat WHERE id = 7
= 4 | 6

-- A number with doubled underscores is an error.
SELECT 4__5 + 1
!

-- An interval literal ends at its text.
SELECT id FROM rp_when WHERE ts + INTERVAL '3 hours' > TIMESTAMP '2023-08-15 00:00:00' AND ts - INTERVAL '1 day' * 2 < ts
= 3

-- Millpond
SELECT b.id, s.id, t.t FROM rp_boat b LEFT JOIN rp_slip s JOIN rp_tide t ON t.h = s.cap ON s.dock = b.dock
!
