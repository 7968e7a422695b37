CREATE TABLE cust AS SELECT id::INT AS id, name::TEXT AS name, boss::INT AS boss FROM (VALUES
  (1, 'Ana', NULL), (2, 'Bo', 1), (3, 'Çem', 1), (4, 'Di', 3)) v(id, name, boss)

CREATE TABLE ord AS SELECT id::INT AS id, cid::INT AS cid, amt::INT AS amt, d::DATE AS d FROM (VALUES
  (10, 1, 50, '2024-01-31'), (11, 1, 20, '2024-02-29'), (12, 2, NULL, '2024-02-01'), (13, NULL, 20, '2024-03-01'),
  (14, 9, -5, NULL)) v(id, cid, amt, d)

CREATE TABLE rate AS SELECT cid::INT AS cid, d::DATE AS d, r::DECIMAL(3,2) AS r FROM (VALUES
  (1, '2024-01-01', 1.10), (1, '2024-02-29', 1.25), (2, '2024-02-15', 0.90)) v(cid, d, r)

CREATE TABLE wide AS SELECT k::TEXT AS k, q1::INT AS q1, q2::INT AS q2 FROM (VALUES
  ('a', 1, 2), ('b', NULL, 4), ('c', NULL, NULL)) v(k, q1, q2)

SELECT c.id, o.id FROM cust c LEFT JOIN ord o ON o.cid = c.id AND o.amt > 20
= 1 | 10
= 2 | NULL
= 3 | NULL
= 4 | NULL

SELECT c.id, o.id FROM cust c LEFT JOIN ord o ON o.cid = c.id AND c.id > 1
= 1 | NULL
= 2 | 12
= 3 | NULL
= 4 | NULL

SELECT c.id, o.id FROM cust c LEFT JOIN ord o ON o.cid = c.id WHERE o.amt > 20 OR o.id IS NULL
= 1 | 10
= 3 | NULL
= 4 | NULL

SELECT c.id, o.id FROM cust c RIGHT JOIN ord o ON o.cid = c.id WHERE coalesce(c.name, '?') <> 'Ana'
= 2 | 12
= NULL | 13
= NULL | 14

SELECT c.id, o.id FROM cust c FULL JOIN ord o ON o.cid = c.id AND o.amt > 0
= 1 | 10
= 1 | 11
= 2 | NULL
= 3 | NULL
= 4 | NULL
= NULL | 12
= NULL | 13
= NULL | 14

-- DuckDB
SELECT c.id, r.r FROM cust c FULL JOIN rate r ON c.id < r.cid
= 1 | 0.90
= 2 | NULL
= 3 | NULL
= 4 | NULL
= NULL | 1.10
= NULL | 1.25

SELECT c.id, o.id FROM cust c LEFT JOIN ord o ON false
= 1 | NULL
= 2 | NULL
= 3 | NULL
= 4 | NULL

SELECT c.id, o.one, o.amt FROM cust c LEFT JOIN (SELECT cid, 1 AS one, coalesce(amt, 0) AS amt FROM ord) o ON o.cid = c.id
= 1 | 1 | 20
= 1 | 1 | 50
= 2 | 1 | 0
= 3 | NULL | NULL
= 4 | NULL | NULL

SELECT c.id, o.id, r.r FROM cust c LEFT JOIN (ord o JOIN rate r ON r.d = o.d) ON o.cid = c.id
= 1 | 11 | 1.25
= 2 | NULL | NULL
= 3 | NULL | NULL
= 4 | NULL | NULL

SELECT c.id, o.id, r.r FROM cust c LEFT JOIN ord o ON o.cid = c.id JOIN rate r ON r.d = o.d
= 1 | 11 | 1.25

SELECT c.id, o.id FROM cust c JOIN ord o ON c.boss IS NOT DISTINCT FROM o.cid AND o.amt = 20
= 1 | 13
= 2 | 11
= 3 | 11

SELECT c.id, o.id FROM cust c JOIN ord o ON o.cid = c.id OR o.cid = c.boss WHERE o.id > 10
= 1 | 11
= 2 | 11
= 2 | 12
= 3 | 11

SELECT o.id, r.r FROM ord o LEFT JOIN rate r ON o.d BETWEEN r.d AND r.d + 14
= 10 | NULL
= 11 | 0.90
= 11 | 1.25
= 12 | NULL
= 13 | 1.25
= 14 | NULL

SELECT c.name, count(*), count(o.id), sum(o.amt) FROM cust c LEFT JOIN ord o ON o.cid = c.id GROUP BY c.name
= Ana | 2 | 2 | 70
= Bo | 1 | 1 | NULL
= Di | 1 | 0 | NULL
= Çem | 1 | 0 | NULL

SELECT c.id, o.id FROM cust c, LATERAL (SELECT id FROM ord WHERE cid = c.id ORDER BY d DESC LIMIT 1) o
= 1 | 11
= 2 | 12

SELECT c.id, o.id FROM cust c LEFT JOIN LATERAL (SELECT id FROM ord WHERE cid >= c.id ORDER BY id LIMIT 2 OFFSET 1) o ON true
= 1 | 11
= 1 | 12
= 2 | 14
= 3 | NULL
= 4 | NULL

SELECT c.id, s.n, s.total FROM cust c CROSS JOIN LATERAL (SELECT count(*) AS n, sum(amt) AS total FROM ord WHERE cid = c.id) s
= 1 | 2 | 70
= 2 | 1 | NULL
= 3 | 0 | NULL
= 4 | 0 | NULL

SELECT c.id, s.n FROM cust c LEFT JOIN LATERAL (SELECT count(*) AS n FROM ord WHERE cid = c.id) s ON s.n < 2
= 1 | NULL
= 2 | 1
= 3 | 0
= 4 | 0

SELECT id, b, c FROM ord, LATERAL (SELECT amt * 2 AS b) x, LATERAL (SELECT b + 1 AS c) y
= 10 | 100 | 101
= 11 | 40 | 41
= 12 | NULL | NULL
= 13 | 40 | 41
= 14 | -10 | -9

SELECT k, q, n FROM wide, LATERAL (VALUES ('q1', q1), ('q2', q2)) v(q, n)
= a | q1 | 1
= a | q2 | 2
= b | q1 | NULL
= b | q2 | 4
= c | q1 | NULL
= c | q2 | NULL

SELECT c.id, s.* FROM cust c, LATERAL (SELECT (SELECT max(amt) FROM ord WHERE cid = c.id), c.boss + 1) s
= 1 | 50 | NULL
= 2 | NULL | 2
= 3 | NULL | 2
= 4 | NULL | 4

-- DuckDB
SELECT c.id, s.id FROM cust c, (SELECT id FROM ord WHERE cid = c.id) s
= 1 | 10
= 1 | 11
= 2 | 12

-- DuckDB
SELECT o.id, r.r FROM ord o ASOF JOIN rate r ON o.cid = r.cid AND o.d >= r.d
= 10 | 1.10
= 11 | 1.25

-- DuckDB
SELECT o.id, r.r FROM ord o ASOF LEFT JOIN rate r ON o.cid = r.cid AND o.d > r.d
= 10 | 1.10
= 11 | 1.10
= 12 | NULL
= 13 | NULL
= 14 | NULL

-- DuckDB
SELECT o.id, r.r FROM ord o ASOF LEFT JOIN rate r ON r.d >= o.d
= 10 | 0.90
= 11 | 1.25
= 12 | 0.90
= 13 | NULL
= 14 | NULL

-- DuckDB
SELECT id, d, r FROM ord o ASOF JOIN rate USING (cid, d)
= 10 | 2024-01-31 | 1.10
= 11 | 2024-02-29 | 1.25

-- DuckDB
SELECT o.id FROM ord o ASOF JOIN rate r ON o.cid = r.cid AND o.d >= r.d WHERE r.r < 1.2
= 10

-- DuckDB
SELECT * FROM cust c SEMI JOIN ord o ON o.cid = c.id
= 1 | Ana | NULL
= 2 | Bo | 1

-- DuckDB
SELECT c.id FROM cust c ANTI JOIN ord o ON o.cid = c.id AND o.amt > 0
= 2
= 3
= 4

-- DuckDB
SELECT id FROM ord o ANTI JOIN rate USING (cid)
= 13
= 14

SELECT id FROM cust WHERE id NOT IN (SELECT cid FROM ord)
(no rows)

SELECT id, id IN (SELECT cid FROM ord), boss NOT IN (SELECT cid FROM rate), boss IN (SELECT cid FROM ord WHERE false) FROM cust
= 1 | true | NULL | false
= 2 | true | false | false
= 3 | NULL | false | false
= 4 | NULL | true | false

SELECT id FROM cust c WHERE 50 NOT IN (SELECT amt FROM ord WHERE cid = c.id)
= 3
= 4

SELECT id FROM cust c WHERE NOT EXISTS (SELECT 1 FROM ord WHERE cid = c.id) OR id IN (SELECT cid FROM rate WHERE r < 1)
= 2
= 3
= 4

SELECT id, CASE WHEN EXISTS (SELECT 1 FROM ord WHERE cid = c.id AND amt > c.id * 30) THEN 'y' ELSE 'n' END FROM cust c
= 1 | y
= 2 | n
= 3 | n
= 4 | n

SELECT id FROM cust c WHERE EXISTS (SELECT count(*) FROM ord WHERE cid = c.id)
= 1
= 2
= 3
= 4

SELECT id FROM cust c WHERE EXISTS (SELECT 1 FROM ord WHERE cid = c.id GROUP BY cid HAVING count(*) > 1)
= 1

SELECT id FROM cust c WHERE EXISTS (SELECT 1 FROM ord o WHERE EXISTS (SELECT 1 FROM rate r WHERE r.cid = c.id AND r.d = o.d))
= 1

SELECT id, (SELECT count(*) + 1 FROM ord WHERE cid = c.id), (SELECT coalesce(sum(amt), 0) FROM ord WHERE cid < c.id) FROM cust c
= 1 | 3 | 0
= 2 | 2 | 70
= 3 | 1 | 70
= 4 | 1 | 70

SELECT id, (SELECT name FROM cust b WHERE b.id = c.boss), (SELECT amt FROM ord WHERE cid = c.id ORDER BY d LIMIT 1) FROM cust c
= 1 | NULL | 50
= 2 | Ana | NULL
= 3 | Ana | NULL
= 4 | Çem | NULL

SELECT id, (SELECT amt FROM ord WHERE cid = c.id) FROM cust c
!

SELECT id, (SELECT amt FROM ord WHERE cid = c.id) FROM cust c WHERE id > 1
= 2 | NULL
= 3 | NULL
= 4 | NULL

SELECT (SELECT id, amt FROM ord LIMIT 1)
!

SELECT id FROM cust c ORDER BY (SELECT count(*) FROM ord WHERE cid = c.id), id DESC
> 4
> 3
> 2
> 1

SELECT c.id, o.id FROM cust c LEFT JOIN ord o ON o.cid = c.id AND o.d = (SELECT max(d) FROM ord WHERE cid = c.id)
= 1 | 11
= 2 | 12
= 3 | NULL
= 4 | NULL

SELECT cid, sum(amt), (SELECT name FROM cust WHERE id = cid) FROM ord GROUP BY cid HAVING sum(amt) > (SELECT min(amt) FROM ord)
= 1 | 70 | Ana
= NULL | 20 | NULL

SELECT id, amt >= ALL (SELECT amt FROM ord), amt > ANY (SELECT amt FROM ord), amt < ALL (SELECT 1 WHERE false) FROM ord
= 10 | NULL | true | true
= 11 | false | true | true
= 12 | NULL | NULL | true
= 13 | false | true | true
= 14 | false | NULL | true

SELECT id, (cid, amt) = (1, 20), (cid, amt) <> (1, 20), (cid, amt) IS DISTINCT FROM (2, NULL::INT) FROM ord
= 10 | false | true | true
= 11 | true | false | true
= 12 | false | true | false
= 13 | NULL | NULL | true
= 14 | false | true | true

SELECT id, (cid, amt) > (1, 20), (amt, id) <= (20, 11) FROM ord
= 10 | true | false
= 11 | false | true
= 12 | true | NULL
= 13 | NULL | false
= 14 | true | true

SELECT id, (cid, amt) IN ((1, 50), (2, 20)), (cid, amt) NOT IN ((1, 20)), (cid, amt) IS NOT NULL FROM ord
= 10 | true | true | true
= 11 | false | false | true
= 12 | NULL | true | false
= 13 | NULL | NULL | false
= 14 | false | true | true

SELECT id FROM ord WHERE (cid, d) IN (SELECT cid, max(d) FROM ord GROUP BY cid)
= 11
= 12

SELECT id FROM ord WHERE (cid, d) NOT IN (SELECT cid, d FROM rate)
= 10
= 12
= 13
= 14

SELECT cid FROM ord UNION SELECT boss FROM cust
= 1
= 2
= 3
= 9
= NULL

SELECT cid FROM ord INTERSECT SELECT boss FROM cust
= 1
= NULL

SELECT cid FROM ord INTERSECT ALL SELECT boss FROM cust WHERE id <> 2
= 1
= NULL

SELECT cid FROM ord EXCEPT ALL SELECT id FROM cust
= 1
= 9
= NULL

SELECT cid FROM ord EXCEPT SELECT boss FROM cust
= 2
= 9

-- INTERSECT binds tighter than UNION.
SELECT 7 UNION SELECT id FROM cust INTERSECT SELECT cid FROM rate
= 1
= 2
= 7

SELECT cid FROM rate UNION SELECT 2 UNION ALL SELECT 2
= 1
= 2
= 2

(SELECT id FROM ord ORDER BY id DESC LIMIT 1) UNION ALL (SELECT id FROM cust ORDER BY id LIMIT 2) ORDER BY 1
> 1
> 2
> 14

SELECT d, NULL AS r FROM ord WHERE id = 10 UNION ALL SELECT TIMESTAMP '2024-01-01 10:00', r FROM rate WHERE cid = 2
= 2024-01-01 10:00:00 | 0.90
= 2024-01-31 00:00:00 | NULL

SELECT id, name FROM cust UNION SELECT id FROM ord
!

-- DuckDB
SELECT id, name FROM cust WHERE id = 1 UNION ALL BY NAME SELECT amt, id FROM ord WHERE id = 10
= 1 | Ana | NULL
= 10 | NULL | 50

SELECT DISTINCT ON (cid) cid, id FROM ord ORDER BY cid, d DESC
> 1 | 11
> 2 | 12
> 9 | 14
> NULL | 13

SELECT id FROM ord ORDER BY amt DESC, id OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY
> 10
> 11

SELECT amt FROM ord ORDER BY amt FETCH FIRST 2 ROWS WITH TIES
> -5
> 20
> 20

WITH t(c, s) AS MATERIALIZED (SELECT cid, sum(amt) FROM ord GROUP BY cid), u AS (SELECT max(s) AS top FROM t)
  SELECT c, top - s FROM t, u
= 1 | 0
= 2 | NULL
= 9 | 75
= NULL | 50

WITH RECURSIVE tree AS (SELECT id, 0 AS depth, name AS path FROM cust WHERE boss IS NULL
  UNION ALL SELECT c.id, depth + 1, path || '/' || c.name FROM cust c JOIN tree t ON c.boss = t.id) SELECT * FROM tree
= 1 | 0 | Ana
= 2 | 1 | Ana/Bo
= 3 | 1 | Ana/Çem
= 4 | 2 | Ana/Çem/Di

WITH RECURSIVE up(id) AS (SELECT 3 UNION SELECT cust.boss FROM cust JOIN up ON cust.id = up.id WHERE cust.boss > 0) SELECT up.id FROM up
= 1
= 3

WITH RECURSIVE ring(n) AS (SELECT 0 UNION SELECT (n + 2) % 6 FROM ring) SELECT n FROM ring
= 0
= 2
= 4

WITH RECURSIVE days(d) AS (SELECT DATE '2024-02-28' UNION ALL SELECT d + 1 FROM days WHERE d < '2024-03-01') SELECT d FROM days
= 2024-02-28
= 2024-02-29
= 2024-03-01

-- DuckDB
SELECT * FROM (SELECT cid, amt, id % 2 AS odd FROM ord) s PIVOT (sum(amt) FOR odd IN (0, 1))
= 1 | 50 | 20
= 2 | NULL | NULL
= 9 | -5 | NULL
= NULL | NULL | 20

-- DuckDB
SELECT * FROM (SELECT cid, amt FROM ord) s PIVOT (count(*) AS n, sum(amt) AS s FOR cid IN (1 AS one, 3 AS three))
= 2 | 70 | 0 | NULL

-- DuckDB
PIVOT ord ON cid IN (1, 2) USING max(id) GROUP BY amt
= -5 | NULL | NULL
= 20 | 11 | NULL
= 50 | 10 | NULL
= NULL | NULL | 12

-- DuckDB
SELECT * FROM wide UNPIVOT (n FOR q IN (q1, q2))
= a | q1 | 1
= a | q2 | 2
= b | q2 | 4

-- DuckDB
SELECT * FROM wide UNPIVOT INCLUDE NULLS (n FOR q IN (q1 AS 'first', q2 AS 'second'))
= a | first | 1
= a | second | 2
= b | first | NULL
= b | second | 4
= c | first | NULL
= c | second | NULL

-- DuckDB
UNPIVOT wide ON q1, q2 INTO NAME q VALUE n
= a | q1 | 1
= a | q2 | 2
= b | q2 | 4
