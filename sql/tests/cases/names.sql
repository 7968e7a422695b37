CREATE TABLE a AS SELECT id::INT AS id, x::INT AS x, name::TEXT AS name FROM (VALUES
  (1, 30, 'p'), (2, 20, 'q'), (3, NULL, 'p')) v(id, x, name)

CREATE TABLE b AS SELECT y::INT AS y, id::INT AS id, name::TEXT AS name FROM (VALUES
  (5, 2, 'q'), (6, 3, 'z'), (7, 4, NULL)) v(y, id, name)

CREATE TABLE c AS SELECT id::BIGINT AS id, z::INT AS z FROM (VALUES (1, 100), (4, 400), (NULL, 0)) v(id, z)

CREATE TABLE "Sales" AS SELECT i::INT AS "ID", q::INT AS "Qty", p::INT AS "Unit Price", o::TEXT AS "order" FROM (VALUES
  (2, 1, 10, 'k'), (3, 4, 20, 'k'), (9, NULL, 30, 'm')) v(i, q, p, o)

SELECT ID, A.X, Name FROM A
= 1 | 30 | p
= 2 | 20 | q
= 3 | NULL | p

SELECT "id", "a"."x" FROM "a"
= 1 | 30
= 2 | 20
= 3 | NULL

SELECT "ID", "Qty" * "Unit Price", "order" FROM "Sales"
= 2 | 10 | k
= 3 | 80 | k
= 9 | NULL | m

-- DuckDB
SELECT id, QTY, sales.qty FROM sales
= 2 | 1 | 1
= 3 | 4 | 4
= 9 | NULL | NULL

-- DuckDB
SELECT s.id, S.Qty FROM "Sales" AS S WHERE qty > 1
= 3 | 4

-- DuckDB
-- A quoted name of another case: PostgreSQL refuses it and DuckDB does not.
SELECT "ID", "X" FROM a
= 1 | 30
= 2 | 20
= 3 | NULL

-- DuckDB
SELECT "order", sum(Qty) AS qty FROM sales GROUP BY 1 HAVING sum(qty) > 0 ORDER BY qty
> k | 5

-- DuckDB
SELECT qty + 1 AS qty FROM sales WHERE qty = 1
= 2

-- DuckDB
SELECT total FROM (SELECT x AS "Total" FROM a) s
= 20
= 30
= NULL

-- DuckDB
SELECT "Total" FROM (SELECT x AS Total FROM a) s
= 20
= 30
= NULL

WITH Big AS (SELECT id AS Key FROM a WHERE x > 20) SELECT BIG.KEY FROM big
= 1

-- DuckDB
WITH "Big"("Key") AS (SELECT id FROM a) SELECT key FROM big
= 1
= 2
= 3

-- DuckDB
-- Millpond: letter case: the inner "ID" comes before the outer id.
SELECT id FROM a WHERE id IN (SELECT id FROM "Sales")
= 2
= 3

-- DuckDB
-- Millpond: letter case: the inner "ID" comes before the outer id.
SELECT id, (SELECT count(*) FROM "Sales" WHERE id > a.id) FROM a
= 1 | 3
= 2 | 2
= 3 | 1

-- DuckDB
-- Millpond: letter case: the inner "ID" comes before the outer id.
SELECT a.id, s.top FROM a, LATERAL (SELECT id AS top FROM "Sales" WHERE "Qty" = 4) s
= 1 | 3
= 2 | 3
= 3 | 3

-- DuckDB
-- Millpond: letter case: id and "ID" are a common column.
SELECT * FROM a NATURAL JOIN "Sales"
= 2 | 20 | q | 1 | 10 | k
= 3 | NULL | p | 4 | 20 | k

-- DuckDB
SELECT "ID" FROM "Sales" WHERE EXISTS (SELECT 1 FROM b WHERE y = qty + 2)
= 3

-- DuckDB
SELECT id, x, qty FROM a FULL JOIN sales USING (id)
= 1 | 30 | NULL
= 2 | 20 | 1
= 3 | NULL | 4
= 9 | NULL | NULL

SELECT "v", "V" FROM (SELECT 1 AS "v", 2 AS "V") s
= 1 | 2

SELECT "a.b", "x""y", größe FROM (SELECT id AS "a.b", x AS "x""y", name AS größe FROM a) s
= 1 | 30 | p
= 2 | 20 | q
= 3 | NULL | p

SELECT date, value, year, key FROM (SELECT id AS date, x AS value, 2024 AS year, name AS key FROM a) s
= 1 | 30 | 2024 | p
= 2 | 20 | 2024 | q
= 3 | NULL | 2024 | p

SELECT s.end, s.group, s.from FROM (SELECT id AS end, x AS group, name AS from FROM a) s
= 1 | 30 | p
= 2 | 20 | q
= 3 | NULL | p

SELECT id ident, x "The X", COUNT(*) OVER W n FROM a WINDOW w AS ()
= 1 | 30 | 3
= 2 | 20 | 3
= 3 | NULL | 3

-- DuckDB
SELECT id, x * 2 AS twice, twice + 1 AS more, more + twice FROM a
= 1 | 60 | 61 | 121
= 2 | 40 | 41 | 81
= 3 | NULL | NULL | NULL

-- DuckDB
SELECT id, x + 1 AS next FROM a WHERE next > 25
= 1 | 31

-- A column comes before an alias of the same name, except as a whole ORDER BY key.
SELECT -id AS id, id + 10 FROM a WHERE id > 1 ORDER BY id
> -3 | 13
> -2 | 12

SELECT -id AS id FROM a ORDER BY id + 0
> -1
> -2
> -3

SELECT -id AS id FROM a ORDER BY a.id
> -1
> -2
> -3

SELECT id AS x, x AS id FROM a ORDER BY id
> 2 | 20
> 1 | 30
> 3 | NULL

SELECT id % 2 AS id, count(*) FROM a GROUP BY id
= 0 | 1
= 1 | 1
= 1 | 1

SELECT id % 2 AS parity, count(*) FROM a GROUP BY parity
= 0 | 1
= 1 | 2

SELECT upper(name) AS name, sum(x) AS x FROM a GROUP BY upper(name) HAVING sum(x) > 20 ORDER BY x
> P | 30

-- DuckDB
SELECT name, count(*) AS n FROM a GROUP BY name HAVING n > 1
= p | 2

-- DuckDB
SELECT name, sum(x) AS total, total * 2 FROM a GROUP BY name
= p | 30 | 60
= q | 20 | 40

-- DuckDB
SELECT id, x * 2 AS twice FROM a ORDER BY -twice
> 1 | 60
> 2 | 40
> 3 | NULL

-- DuckDB
SELECT id, -id AS neg, row_number() OVER (ORDER BY neg) FROM a
= 1 | -1 | 3
= 2 | -2 | 2
= 3 | -3 | 1

SELECT name, id FROM a ORDER BY 1 DESC, 2 DESC
> q | 2
> p | 3
> p | 1

SELECT id FROM a ORDER BY 2
!

SELECT name FROM a ORDER BY x DESC
> p
> p
> q

SELECT DISTINCT upper(name) AS u FROM a ORDER BY upper(a.name) DESC
> Q
> P

SELECT id, id, x + 1, x + 1 FROM a ORDER BY id
> 1 | 1 | 31 | 31
> 2 | 2 | 21 | 21
> 3 | 3 | NULL | NULL

SELECT x::TEXT, x::BIGINT, x, 1, 1 FROM a
= 20 | 20 | 20 | 1 | 1
= 30 | 30 | 30 | 1 | 1
= NULL | NULL | NULL | 1 | 1

SELECT sum(x), sum(x::BIGINT), sum(x::DECIMAL(5,1)), sum(x) FROM a
= 50 | 50 | 50.0 | 50

SELECT a.id, b.id, a.name, b.name FROM a JOIN b ON a.id = b.id
= 2 | 2 | q | q
= 3 | 3 | p | z

SELECT * FROM (SELECT * FROM a JOIN b ON a.id = b.id) s
= 2 | 20 | q | 5 | 2 | q
= 3 | NULL | p | 6 | 3 | z

SELECT id FROM a JOIN b ON a.id = b.id
!

SELECT a.id FROM a JOIN b ON a.id < b.id WHERE y = 7 ORDER BY id DESC
> 3
> 2
> 1

SELECT a.id FROM a AS t
!

SELECT nope FROM a
!

SELECT a.x FROM a, a
!

SELECT x FROM (SELECT id FROM a) s
!

SELECT name, x FROM a GROUP BY name
!

SELECT a.name, count(*) FROM a GROUP BY name ORDER BY count(*), a.name
> q | 1
> p | 2

SELECT k, x, name FROM a AS t(k)
= 1 | 30 | p
= 2 | 20 | q
= 3 | NULL | p

SELECT id FROM a AS t(k)
!

SELECT column1, column2 FROM (VALUES (1, 'a')) v
= 1 | a

SELECT count, sum FROM (SELECT count(*), sum(x) FROM a) s
= 3 | 50

SELECT x, upper, coalesce FROM (SELECT x::TEXT, upper(name), coalesce(x, 0) FROM a) s
= 20 | Q | 20
= 30 | P | 30
= NULL | P | 0

-- DuckDB
SELECT id FROM (SELECT id FROM a) WHERE id > 1
= 2
= 3

WITH a AS (SELECT id + 10 AS id FROM a) SELECT id FROM a
= 11
= 12
= 13

WITH t AS (SELECT 1 AS v) SELECT v, (WITH t AS (SELECT 2 AS v) SELECT v FROM t) FROM t
= 1 | 2

SELECT a.y, b.x FROM a AS b JOIN b AS a ON a.id = b.id
= 5 | 20
= 6 | NULL

SELECT id, (SELECT max(a.id) FROM b AS a), (SELECT max(y + x) FROM b) FROM a
= 1 | 4 | 37
= 2 | 4 | 27
= 3 | 4 | NULL

-- b has no x, so the subquery reads the outer one.
SELECT id FROM a WHERE x IN (SELECT x FROM b)
= 1
= 2

SELECT * FROM a JOIN b USING (id)
= 2 | 20 | q | 5 | q
= 3 | NULL | p | 6 | z

SELECT * FROM a FULL JOIN b USING (name, id)
= NULL | 4 | NULL | 7
= p | 1 | 30 | NULL
= p | 3 | NULL | NULL
= q | 2 | 20 | 5
= z | 3 | NULL | 6

SELECT id, a.id, b.id FROM a FULL JOIN b USING (id)
= 1 | 1 | NULL
= 2 | 2 | 2
= 3 | 3 | 3
= 4 | NULL | 4

SELECT id, x FROM a RIGHT JOIN b USING (id) WHERE id > 2 ORDER BY id
> 3 | NULL
> 4 | NULL

SELECT a.*, b.* FROM a LEFT JOIN b USING (id)
= 1 | 30 | p | NULL | NULL | NULL
= 2 | 20 | q | 5 | 2 | q
= 3 | NULL | p | 6 | 3 | z

SELECT id, x, y, z FROM a FULL JOIN b USING (id) FULL JOIN c USING (id)
= 1 | 30 | NULL | 100
= 2 | 20 | 5 | NULL
= 3 | NULL | 6 | NULL
= 4 | NULL | 7 | 400
= NULL | NULL | NULL | 0

SELECT id, count(*) FROM a FULL JOIN c USING (id) GROUP BY id
= 1 | 1
= 2 | 1
= 3 | 1
= 4 | 1
= NULL | 1

SELECT name FROM a JOIN b USING (id)
!

SELECT * FROM a JOIN b USING (x)
!

SELECT * FROM a NATURAL LEFT JOIN b
= 1 | p | 30 | NULL
= 2 | q | 20 | 5
= 3 | p | NULL | NULL

SELECT * FROM (SELECT x FROM a WHERE id = 1) s NATURAL JOIN c
= 30 | 1 | 100
= 30 | 4 | 400
= 30 | NULL | 0

SELECT id AS k FROM a UNION SELECT y AS other FROM b ORDER BY k DESC LIMIT 4
> 7
> 6
> 5
> 3

-- DuckDB
SELECT * EXCLUDE (X), x FROM a
= 1 | p | 30
= 2 | q | 20
= 3 | p | NULL

-- DuckDB
SELECT * REPLACE (x * 2 AS x) FROM a
= 1 | 60 | p
= 2 | 40 | q
= 3 | NULL | p

-- DuckDB
SELECT ident FROM (SELECT * RENAME (id AS ident) FROM a) s
= 1
= 2
= 3

-- DuckDB
SELECT a.*, b.* EXCLUDE (id, name) FROM a JOIN b ON a.id = b.id
= 2 | 20 | q | 5
= 3 | NULL | p | 6

-- DuckDB
FROM a SELECT id, x, WHERE id = 1
= 1 | 30
