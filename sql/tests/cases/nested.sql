CREATE TABLE l AS SELECT id::INT AS id, xs::INT[] AS xs, tags::TEXT[] AS tags, n::INT AS n FROM (VALUES
  (1, ARRAY[3, 1, 2], ARRAY['b', 'é'], 2), (2, ARRAY[5, NULL, 5], ARRAY['', 'b', NULL], 0),
  (3, ARRAY[]::INT[], ARRAY['z'], 3), (4, NULL, NULL, NULL)) v(id, xs, tags, n)

CREATE TABLE p AS SELECT id::INT AS id, csv::TEXT AS csv, lo::DATE AS lo, hi::DATE AS hi FROM (VALUES
  (1, 'x,y,x', '2024-02-28', '2024-03-01'), (2, 'y', '2024-01-31', '2024-01-31'), (3, NULL, '2024-05-02', '2024-05-01')
  ) v(id, csv, lo, hi)

SELECT id, xs[1], xs[0], xs[9], xs[n] FROM l
= 1 | 3 | NULL | NULL | 1
= 2 | 5 | NULL | NULL | NULL
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | NULL | NULL | NULL

-- Millpond
SELECT id, xs[-1] FROM l
= 1 | 2
= 2 | 5
= 3 | NULL
= 4 | NULL

SELECT array_to_string(xs[2:3], ','), array_to_string(xs[:2], ','), array_to_string(xs[n:], ','), id FROM l WHERE id <> 3
= 1,2 | 3,1 | 1,2 | 1
= 5 | 5 | 5,5 | 2
= NULL | NULL | NULL | 4

SELECT id, cardinality(xs), array_length(xs, 1), array_upper(xs, 1) FROM l
= 1 | 3 | 3 | 3
= 2 | 3 | 3 | 3
= 3 | 0 | NULL | NULL
= 4 | NULL | NULL | NULL

-- DuckDB
SELECT id, len(xs), array_length(xs), length(tags) FROM l
= 1 | 3 | 3 | 2
= 2 | 3 | 3 | 3
= 3 | 0 | 0 | 1
= 4 | NULL | NULL | NULL

SELECT array_to_string(xs, '-'), array_to_string(tags, ','), array_to_string(xs, ',', '?'), id FROM l
=  | z |  | 3
= 3-1-2 | b,é | 3,1,2 | 1
= 5-5 | ,b | 5,?,5 | 2
= NULL | NULL | NULL | 4

SELECT id, 5 = ANY (xs), 1 = ANY (xs), 9 <> ALL (xs), 2 < ALL (xs) FROM l
= 1 | false | true | true | false
= 2 | true | NULL | NULL | NULL
= 3 | false | false | true | true
= 4 | NULL | NULL | NULL | NULL

SELECT id FROM l WHERE n = ANY (ARRAY[2, 3]) AND 'b' = ANY (tags)
= 1

SELECT id FROM l WHERE id = ANY ('{1,4}')
= 1
= 4

SELECT id, xs @> ARRAY[1, 3], xs <@ ARRAY[1, 2, 3, 5], xs && ARRAY[5, 9] FROM l
= 1 | true | true | false
= 2 | false | false | true
= 3 | false | true | false
= 4 | NULL | NULL | NULL

-- DuckDB
SELECT id, list_contains(xs, 5), array_contains(tags, 'b'), list_has_any(xs, [1, 9]), list_has_all(xs, [1, 2]) FROM l
= 1 | false | true | true | true
= 2 | true | true | false | false
= 3 | false | false | false | false
= 4 | NULL | NULL | NULL | NULL

SELECT id, array_position(xs, 5), array_position(xs, NULL), array_position(tags, 'b') FROM l
= 1 | NULL | NULL | 1
= 2 | 1 | 2 | 2
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL

SELECT id, array_to_string(xs || 9, ','), array_to_string(array_append(xs, 7), ','),
  array_to_string(array_prepend(0, xs), ',') FROM l
= 1 | 3,1,2,9 | 3,1,2,7 | 0,3,1,2
= 2 | 5,5,9 | 5,5,7 | 0,5,5
= 3 | 9 | 7 | 0
= 4 | 9 | 7 | 0

SELECT id, cardinality(xs || ARRAY[1]), cardinality(array_cat(xs, xs)), cardinality(coalesce(xs, '{}')) FROM l
= 1 | 4 | 6 | 3
= 2 | 4 | 6 | 3
= 3 | 1 | 0 | 0
= 4 | 1 | NULL | 0

SELECT cardinality(array_remove(xs, 5)), cardinality(array_remove(xs, NULL)), (array_replace(xs, 5, 6))[3], id FROM l
= 0 | 0 | NULL | 3
= 1 | 2 | 6 | 2
= 3 | 3 | 2 | 1
= NULL | NULL | NULL | 4

SELECT id, xs = ARRAY[3, 1, 2], xs = xs, xs < ARRAY[4], xs IS NULL FROM l
= 1 | true | true | true | false
= 2 | false | true | false | false
= 3 | false | true | true | false
= 4 | NULL | NULL | NULL | true

SELECT id FROM l ORDER BY xs
> 3
> 1
> 2
> 4

-- DuckDB
SELECT id, list_sort(xs)[1], list_sort(xs, 'DESC')[1], list_reverse(xs)[1], list_extract(xs, -1) FROM l
= 1 | 1 | 3 | 2 | 2
= 2 | 5 | 5 | 5 | 5
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, len(list_distinct(xs)), list_unique(xs), len(list_intersect(xs, [1, 5])) FROM l
= 1 | 3 | 3 | 1
= 2 | 1 | 1 | 1
= 3 | 0 | 0 | 0
= 4 | NULL | NULL | NULL

-- DuckDB
SELECT id, list_sum(xs), list_max(xs), list_min(tags[2:]), list_avg(xs) FROM l
= 1 | 6 | 3 | é | 2
= 2 | 10 | 5 | b | 5
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, list_transform(xs, lambda x: x * n)[1], len(list_filter(xs, lambda x: x > 1)) FROM l
= 1 | 6 | 2
= 2 | 0 | 2
= 3 | NULL | 0
= 4 | NULL | NULL

-- DuckDB
SELECT id, [id, n][2], len(flatten([xs, [n]])), list_value(id, 9)[1], len(list_concat(xs, [1])) FROM l
= 1 | 2 | 4 | 1 | 4
= 2 | 0 | 4 | 2 | 4
= 3 | 3 | 1 | 3 | 1
= 4 | NULL | 1 | 4 | 1

SELECT id, (ARRAY[id, n, NULL])[2], (ARRAY[id, 2.5])[1]::DECIMAL(3,1), (xs::TEXT[])[1] || 'x' FROM l
= 1 | 2 | 1.0 | 3x
= 2 | 0 | 2.0 | 5x
= 3 | 3 | 3.0 | NULL
= 4 | NULL | 4.0 | NULL

SELECT ('{1,2,NULL}'::INT[])[2], ('{a,"b c"}'::TEXT[])[2], ARRAY[1, NULL]::TEXT
= 2 | b c | {1,NULL}

SELECT cardinality(string_to_array('', ',')), cardinality(string_to_array(',', ',')), (string_to_array('a::b', '::'))[2]
= 0 | 2 | b

SELECT ARRAY[1, 'x']
!

SELECT id, unnest(xs) FROM l
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 5
= 2 | 5
= 2 | NULL

SELECT unnest(xs), unnest(tags), id FROM l
= 1 | é | 1
= 2 | NULL | 1
= 3 | b | 1
= 5 |  | 2
= 5 | NULL | 2
= NULL | b | 2
= NULL | z | 3

SELECT id, unnest(xs) * 10 + id, unnest(xs) IS NULL FROM l
= 1 | 11 | false
= 1 | 21 | false
= 1 | 31 | false
= 2 | 52 | false
= 2 | 52 | false
= 2 | NULL | true

SELECT id + 1 AS id, unnest(xs) AS xs FROM l
= 2 | 1
= 2 | 2
= 2 | 3
= 3 | 5
= 3 | 5
= 3 | NULL

SELECT id, x FROM l, unnest(xs) AS u(x)
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 5
= 2 | 5
= 2 | NULL

SELECT id, x FROM l CROSS JOIN unnest(l.xs) AS x
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 5
= 2 | 5
= 2 | NULL

SELECT id, x FROM l LEFT JOIN unnest(xs) AS u(x) ON true
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 5
= 2 | 5
= 2 | NULL
= 3 | NULL
= 4 | NULL

SELECT id, x FROM l LEFT JOIN LATERAL unnest(xs) AS u(x) ON x > 2
= 1 | 3
= 2 | 5
= 2 | 5
= 3 | NULL
= 4 | NULL

SELECT id, x, pos FROM l, unnest(xs) WITH ORDINALITY AS u(x, pos)
= 1 | 1 | 2
= 1 | 2 | 3
= 1 | 3 | 1
= 2 | 5 | 1
= 2 | 5 | 3
= 2 | NULL | 2

SELECT id, x, pos FROM l LEFT JOIN unnest(xs) WITH ORDINALITY AS u(x, pos) ON true ORDER BY id, pos DESC
> 1 | 2 | 3
> 1 | 1 | 2
> 1 | 3 | 1
> 2 | 5 | 3
> 2 | NULL | 2
> 2 | 5 | 1
> 3 | NULL | NULL
> 4 | NULL | NULL

SELECT u.ordinality, u.x FROM unnest(ARRAY['q', 'p']) WITH ORDINALITY AS u(x)
= 1 | q
= 2 | p

SELECT x, tag, id FROM l, unnest(xs, tags) AS u(x, tag)
= 1 | é | 1
= 2 | NULL | 1
= 3 | b | 1
= 5 |  | 2
= 5 | NULL | 2
= NULL | b | 2
= NULL | z | 3

SELECT id, x, tag FROM l, unnest(xs) a(x), unnest(tags) b(tag) WHERE id = 1
= 1 | 1 | b
= 1 | 1 | é
= 1 | 2 | b
= 1 | 2 | é
= 1 | 3 | b
= 1 | 3 | é

SELECT id, x FROM l, unnest(ARRAY[id, n, id + n]) AS u(x)
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 0
= 2 | 2
= 2 | 2
= 3 | 3
= 3 | 3
= 3 | 6
= 4 | 4
= 4 | NULL
= 4 | NULL

SELECT part, count(*), count(DISTINCT id) FROM p, unnest(string_to_array(csv, ',')) AS u(part) GROUP BY part
= x | 2 | 1
= y | 2 | 2

SELECT id, string_agg(part, '' ORDER BY pos DESC) FROM p, unnest(string_to_array(csv || ',z', ',')) WITH ORDINALITY u(part, pos)
  GROUP BY id
= 1 | zxyx
= 2 | zy

SELECT id, (SELECT sum(x) FROM unnest(xs) u(x)), EXISTS (SELECT 1 FROM unnest(xs) u(x) WHERE x > n + 2) FROM l
= 1 | 6 | false
= 2 | 10 | true
= 3 | NULL | false
= 4 | NULL | false

SELECT id FROM l WHERE n IN (SELECT unnest(xs) FROM l)
= 1
= 3

SELECT DISTINCT k, x FROM (SELECT id % 2 AS k, unnest(array_agg(id)) AS x FROM l GROUP BY 1) s
= 0 | 2
= 0 | 4
= 1 | 1
= 1 | 3

SELECT unnest(xs) AS x FROM l ORDER BY x DESC NULLS LAST LIMIT 3
> 5
> 5
> 3

SELECT id, count(*) OVER (), unnest(xs) FROM l
= 1 | 4 | 1
= 1 | 4 | 2
= 1 | 4 | 3
= 2 | 4 | 5
= 2 | 4 | 5
= 2 | 4 | NULL

SELECT id FROM l WHERE unnest(xs) > 1
!

SELECT sum(unnest(xs)) FROM l
!

SELECT id, array_to_string(ARRAY(SELECT x FROM unnest(xs) u(x) WHERE x > 1 ORDER BY x), ',') || ';' FROM l
= 1 | 2,3;
= 2 | 5,5;
= 3 | ;
= 4 | ;

SELECT id, generate_subscripts(xs, 1) FROM l
= 1 | 1
= 1 | 2
= 1 | 3
= 2 | 1
= 2 | 2
= 2 | 3

SELECT * FROM generate_series(1, 3)
= 1
= 2
= 3

SELECT g FROM generate_series(10, 1, -4) g
= 10
= 2
= 6

SELECT i FROM generate_series(3, 1) g(i)
(no rows)

SELECT i FROM generate_series(1, 3, 0) g(i)
!

SELECT * FROM generate_series(5, 9, 2) WITH ORDINALITY
= 5 | 1
= 7 | 2
= 9 | 3

SELECT i FROM generate_series(0.0, 1.0, 0.5) g(i)
= 0.0
= 0.5
= 1.0

SELECT id, i FROM l, generate_series(1, n) g(i)
= 1 | 1
= 1 | 2
= 3 | 1
= 3 | 2
= 3 | 3

SELECT id, i FROM l LEFT JOIN generate_series(2, n) g(i) ON true
= 1 | 2
= 2 | NULL
= 3 | 2
= 3 | 3
= 4 | NULL

SELECT id, generate_series(1, n) FROM l
= 1 | 1
= 1 | 2
= 3 | 1
= 3 | 2
= 3 | 3

SELECT i FROM generate_series(1, (SELECT max(n) FROM l)) g(i)
= 1
= 2
= 3

-- DuckDB
SELECT * FROM range(3)
= 0
= 1
= 2

-- DuckDB
SELECT id, unnest(range(1, n)) FROM l
= 1 | 1
= 3 | 1
= 3 | 2

-- DuckDB
SELECT d FROM range(DATE '2024-02-28', DATE '2024-03-01', INTERVAL 1 DAY) r(d)
= 2024-02-28 00:00:00
= 2024-02-29 00:00:00

SELECT id, d::DATE FROM p, generate_series(lo, hi, INTERVAL '1 day') g(d)
= 1 | 2024-02-28
= 1 | 2024-02-29
= 1 | 2024-03-01
= 2 | 2024-01-31

-- Each step starts from the last, so the day stays at 29.
SELECT d FROM generate_series(TIMESTAMP '2024-01-31', TIMESTAMP '2024-04-30', INTERVAL '1 month') g(d)
= 2024-01-31 00:00:00
= 2024-02-29 00:00:00
= 2024-03-29 00:00:00
= 2024-04-29 00:00:00

SELECT d FROM generate_series(TIMESTAMPTZ '2024-03-10 00:00-05', TIMESTAMPTZ '2024-03-10 04:00-04', '90 minutes') g(d)
= 2024-03-10 05:00:00+00
= 2024-03-10 06:30:00+00
= 2024-03-10 08:00:00+00

SELECT d::DATE, count(id) FROM generate_series(DATE '2024-02-27', DATE '2024-02-29', INTERVAL '1 day') g(d)
  LEFT JOIN p ON d BETWEEN lo AND hi GROUP BY 1 ORDER BY 1
> 2024-02-27 | 0
> 2024-02-28 | 1
> 2024-02-29 | 1

-- DuckDB
SELECT s.a, s.b, s['a'], struct_extract(s, 'b') FROM (SELECT {'a': id, 'b': n} AS s FROM l) x
= 1 | 2 | 1 | 2
= 2 | 0 | 2 | 0
= 3 | 3 | 3 | 3
= 4 | NULL | 4 | NULL

-- DuckDB
SELECT (s).a, x.s.inner_.c, s.A FROM (SELECT struct_pack(a := id, inner_ := struct_pack(c := n)) AS s FROM l) x
= 1 | 2 | 1
= 2 | 0 | 2
= 3 | 3 | 3
= 4 | NULL | 4

-- DuckDB
SELECT id, s.a, s IS NULL FROM (SELECT id, CASE WHEN n > 0 THEN {'a': id} END AS s FROM l) x
= 1 | 1 | false
= 2 | NULL | true
= 3 | 3 | false
= 4 | NULL | true

-- DuckDB
SELECT l.id, s.a FROM l LEFT JOIN (SELECT id, {'a': 1} AS s FROM p) x ON x.id = l.n
= 1 | 1
= 2 | NULL
= 3 | 1
= 4 | NULL

-- DuckDB
SELECT s.* FROM (SELECT {'a': id, 'b': csv} AS s FROM p) x
= 1 | x,y,x
= 2 | y
= 3 | NULL

-- DuckDB
SELECT unnest({'a': id, 'b': csv}) FROM p
= 1 | x,y,x
= 2 | y
= 3 | NULL

-- DuckDB
SELECT id, s.a FROM (SELECT id * 10 AS id, {'a': id} AS s FROM l ORDER BY l.id DESC LIMIT 2) x
= 30 | 3
= 40 | 4

-- DuckDB
SELECT s.a, count(*) FROM (SELECT {'a': id % 2} AS s FROM l) x GROUP BY s
= 0 | 2
= 1 | 2

-- DuckDB
SELECT id, item.k, item.v FROM l, unnest([{'k': 'id', 'v': id}, {'k': 'n', 'v': n}]) u(item) WHERE id > 2
= 3 | id | 3
= 3 | n | 3
= 4 | id | 4
= 4 | n | NULL

-- DuckDB
SELECT max({'d': lo, 'id': id}).id, list({'c': csv} ORDER BY id)[2].c FROM p
= 3 | y

SELECT s.nope FROM (SELECT {'a': id} AS s FROM l) x
!

-- DuckDB
SELECT id, MAP {1: 'one', 2: 'two'}[id], map_keys(MAP {'k': id})[1] FROM l
= 1 | one | k
= 2 | two | k
= 3 | NULL | k
= 4 | NULL | k

SELECT 1 = ANY (xs), (2 = ANY (xs)) = ANY (bs), count(*) FROM (VALUES (ARRAY[1], ARRAY[false]), (ARRAY[1, 2], ARRAY[false]), (ARRAY[1, 3], ARRAY[false])) v(xs, bs)
GROUP BY 1 = ANY (xs), (2 = ANY (xs)) = ANY (bs)
= true | false | 1
= true | true | 2

-- DuckDB
SELECT list_transform(xs, x -> x * 2)[2] AS twice, list_transform(xs, y -> y + twice)[1] FROM (VALUES ([1, 2])) v(xs)
= 4 | 5

SELECT a.n, b.m FROM (VALUES (1, ARRAY[1, 2]), (2, ARRAY[3])) a(n, xs) LEFT JOIN (VALUES (2), (3)) b(m) ON b.m <> ALL (a.xs) AND a.n = ANY (a.xs)
= 1 | 3
= 2 | NULL

SELECT a.n, b.m FROM (VALUES (1), (2)) a(n) LEFT JOIN (VALUES (0), (2)) b(m) ON CASE WHEN a.n * b.m <> 0 THEN 4 / b.m > a.n END
= 1 | 2
= 2 | NULL
