CREATE TABLE ev AS SELECT id::INT AS id, j::TEXT AS j, k::TEXT AS k FROM (VALUES
  (1, '{"name":"Zoë","n":7,"price":1.50,"ok":true,"who":{"id":10,"city":"Köln"},"tags":["a","b"],"on":"2024-02-29"}', 'n'),
  (2, '{"name":"","n":"-3","price":20,"ok":false,"who":{"id":null},"tags":[]}', 'ok'),
  (3, '{"name":null,"who":null,"tags":["c",null,"a"]}', 'missing'), (4, '{}', NULL), (5, NULL, 'n')) v(id, j, k)

CREATE TABLE val AS SELECT id::INT AS id, j::TEXT AS j FROM (VALUES
  (1, '[10,"x",[1,2],{"a":1}]'), (2, '"text"'), (3, '-1.5'), (4, 'null'), (5, 'true'), (6, '[]')) v(id, j)

CREATE TABLE bad AS SELECT id::INT AS id, j::TEXT AS j FROM (VALUES
  (1, '{"a":1}'), (2, ''), (3, '{"a":'), (4, 'oops'), (5, NULL)) v(id, j)

CREATE TABLE cart AS SELECT id::INT AS id, j::TEXT AS j FROM (VALUES
  (1, '{"items":[{"sku":"p","qty":2},{"sku":"q","qty":3}]}'), (2, '{"items":[{"sku":"p"}]}'), (3, '{"items":[]}')) v(id, j)

-- DuckDB
SELECT j ->> 'name', id FROM ev
=  | 2
= NULL | 3
= NULL | 4
= NULL | 5
= Zoë | 1

-- DuckDB
SELECT id, j -> 'name', j -> 'n', j -> 'ok' FROM ev
= 1 | "Zoë" | 7 | true
= 2 | "" | "-3" | false
= 3 | null | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, j ->> 'n', j ->> 'ok', j ->> 'Name' FROM ev
= 1 | 7 | true | NULL
= 2 | -3 | false | NULL
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, j ->> 'price', j -> 'price' FROM ev
= 1 | 1.5 | 1.5
= 2 | 20 | 20
= 3 | NULL | NULL
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, j -> 'who' ->> 'city', j -> 'who' -> 'id', j ->> 'who' FROM ev
= 1 | Köln | 10 | {"id":10,"city":"Köln"}
= 2 | NULL | null | {"id":null}
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, j -> 'tags' ->> 0, j -> 'tags' ->> -1, j -> 'tags' ->> 5, j ->> 'tags' FROM ev
= 1 | a | b | NULL | ["a","b"]
= 2 | NULL | NULL | NULL | []
= 3 | c | a | NULL | ["c",null,"a"]
= 4 | NULL | NULL | NULL | NULL
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, j ->> '$.who.city', j ->> '$.tags[1]', j ->> '$.tags[#-1]', j -> '$.who.id' FROM ev
= 1 | Köln | b | b | 10
= 2 | NULL | NULL | NULL | null
= 3 | NULL | NULL | a | NULL
= 4 | NULL | NULL | NULL | NULL
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, j ->> '/who/id', j ->> '/tags/0' FROM ev
= 1 | 10 | a
= 2 | NULL | NULL
= 3 | NULL | c
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, j ->> k, j ->> ('$.' || k) FROM ev
= 1 | 7 | 7
= 2 | false | false
= 3 | NULL | NULL
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, (j ->> 'n')::INT + 1, (j ->> 'price')::DECIMAL(6,2), (j ->> 'ok')::BOOLEAN, (j ->> 'on')::DATE FROM ev
= 1 | 8 | 1.50 | true | 2024-02-29
= 2 | -2 | 20.00 | false | NULL
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | NULL | NULL | NULL
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, TRY_CAST(j ->> 'name' AS INT), TRY_CAST(j ->> 'n' AS INT) FROM ev
= 1 | NULL | 7
= 2 | NULL | -3
= 3 | NULL | NULL
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, (j -> 'name') IS NULL, (j ->> 'name') IS NULL, coalesce(nullif(j ->> 'name', ''), 'anon') FROM ev
= 1 | false | false | Zoë
= 2 | false | false | anon
= 3 | false | true | anon
= 4 | true | true | anon
= 5 | true | true | anon

-- DuckDB
SELECT id FROM ev WHERE j ->> 'ok' = 'true'
= 1

-- DuckDB
SELECT id FROM ev WHERE (j ->> 'ok') = 'false' OR (j -> 'who' ->> 'id')::INT > 5
= 1
= 2

SELECT id FROM ev WHERE id > 1 AND j::JSON ->> 'n' IN ('7', '-3')
= 2

SELECT id, j::JSON ->> 'n' || '!', j::JSON ->> 'name' IS NULL, j::JSON ->> 'name' LIKE 'Z%' FROM ev
= 1 | 7! | false | true
= 2 | -3! | false | false
= 3 | NULL | true | NULL
= 4 | NULL | true | NULL
= 5 | NULL | true | NULL

-- DuckDB
SELECT (j ->> 'ok') AS ok, count(*), sum((j ->> 'n')::INT) FROM ev GROUP BY 1
= NULL | 3 | NULL
= false | 1 | -3
= true | 1 | 7

-- DuckDB
SELECT id FROM ev ORDER BY (j ->> 'n')::INT NULLS FIRST, id
> 3
> 4
> 5
> 2
> 1

-- DuckDB
SELECT a.id, b.id FROM ev a JOIN ev b ON (a.j -> 'tags' ->> 0) = (b.j -> 'tags' ->> 2)
= 1 | 3

-- DuckDB
SELECT id, json_extract(j, '$.name'), json_extract(j, '$.who'), json_extract(j, '$.tags[0]') FROM ev
= 1 | "Zoë" | {"id":10,"city":"Köln"} | "a"
= 2 | "" | {"id":null} | NULL
= 3 | null | null | "c"
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT json_extract_string(j, '$.name'), json_extract_string(j, 'n'), json_extract_string(j, '$.who.id'), id FROM ev
=  | -3 | NULL | 2
= NULL | NULL | NULL | 3
= NULL | NULL | NULL | 4
= NULL | NULL | NULL | 5
= Zoë | 7 | 10 | 1

-- DuckDB
SELECT id, json_extract_string(j, '$.n.deeper'), json_extract_string(j, '$.who[0]'), json_extract_string(j, NULL::TEXT) FROM ev
= 1 | NULL | NULL | NULL
= 2 | NULL | NULL | NULL
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, json_extract_path_text(j, 'n'), json_extract_path(j, 'tags') FROM ev
= 1 | 7 | ["a","b"]
= 2 | -3 | []
= 3 | NULL | ["c",null,"a"]
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, json_value(j, '$.n'), json_value(j, '$.who'), json_value(j, '$.name') FROM ev
= 1 | 7 | NULL | "Zoë"
= 2 | "-3" | NULL | ""
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, json_exists(j, '$.name'), json_exists(j, '$.who.city') FROM ev
= 1 | true | true
= 2 | true | false
= 3 | true | false
= 4 | false | false
= 5 | NULL | NULL

-- DuckDB
SELECT id, json_type(j, '$.n'), json_type(j, '$.price'), json_type(j, '$.who'), json_type(j, '$.tags') FROM ev
= 1 | UBIGINT | DOUBLE | OBJECT | ARRAY
= 2 | VARCHAR | UBIGINT | OBJECT | ARRAY
= 3 | NULL | NULL | NULL | ARRAY
= 4 | NULL | NULL | NULL | NULL
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, json_type(j), json_array_length(j) FROM val
= 1 | ARRAY | 4
= 2 | VARCHAR | 0
= 3 | DOUBLE | 0
= 4 | NULL | 0
= 5 | BOOLEAN | 0
= 6 | ARRAY | 0

-- DuckDB
SELECT id, json_array_length(j, '$.tags'), json_array_length(j -> 'tags') FROM ev
= 1 | 2 | 2
= 2 | 0 | 0
= 3 | 3 | 3
= 4 | NULL | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT array_to_string(json_keys(j), ','), len(json_keys(j, '$.who')), id FROM ev
=  | NULL | 4
= NULL | NULL | 5
= name,n,price,ok,who,tags | 1 | 2
= name,n,price,ok,who,tags,on | 2 | 1
= name,who,tags | 0 | 3

-- DuckDB
SELECT id, j ->> 0, j -> 1, j -> 2 ->> 1, j ->> '$[3].a' FROM val
= 1 | 10 | "x" | 2 | 1
= 2 | NULL | NULL | NULL | NULL
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | NULL | NULL | NULL
= 5 | NULL | NULL | NULL | NULL
= 6 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, j ->> '$', j ->> 'a' FROM val
= 1 | [10,"x",[1,2],{"a":1}] | NULL
= 2 | text | NULL
= 3 | -1.5 | NULL
= 4 | NULL | NULL
= 5 | true | NULL
= 6 | [] | NULL

-- DuckDB
SELECT id, json_valid(j) FROM bad
= 1 | true
= 2 | false
= 3 | false
= 4 | false
= 5 | NULL

SELECT j ->> 'a' FROM bad WHERE id = 3
!

SELECT json_extract_string(j, '$.a') FROM bad WHERE id = 2
!

SELECT j::JSON FROM bad WHERE id = 4
!

-- DuckDB
SELECT id, CASE WHEN json_valid(j) THEN j ->> 'a' END, TRY_CAST(j AS JSON) ->> 'a' FROM bad
= 1 | 1 | 1
= 2 | NULL | NULL
= 3 | NULL | NULL
= 4 | NULL | NULL
= 5 | NULL | NULL

SELECT json_extract(j, '$.tags[') FROM ev
!

-- DuckDB
SELECT json_extract_string('{"a.b":1,"a":{"b":2},"x y":3}', p) FROM (VALUES ('$."a.b"'), ('$.a.b'), ('a.b'), ('$."x y"')) v(p)
= 1
= 1
= 2
= 3

-- DuckDB
SELECT json_extract_string('{"s":"a\"b\\c\u00e9\ud83d\ude00"}', 's'), json_extract('{"s":"a\"b\u00e9"}', 's')
= a"b\cé😀 | "a\"bé"

-- DuckDB
SELECT json_extract_string('[9007199254740993,1e2,-0.10]', i) FROM (VALUES (0), (1), (2)) v(i)
= -0.1
= 100.0
= 9007199254740993

-- DuckDB
SELECT json_extract('{ "a" : { "b" : [1, 2] } }', '$.a'), json('{ "a" : 1 }')
= {"b":[1,2]} | {"a":1}

-- DuckDB
SELECT id, array_to_string(json_extract_string(j, '$.items[*].sku'), ','), len(json_extract(j, '$.items[*].qty')) FROM cart
= 1 | p,q | 2
= 2 | p | 0
= 3 |  | 0

-- DuckDB
SELECT id, unnest(json_extract_string(j, '$.tags[*]')) FROM ev
= 1 | a
= 1 | b
= 3 | NULL
= 3 | a
= 3 | c

-- DuckDB
SELECT id, item ->> 'sku', (item ->> 'qty')::INT FROM cart, unnest(json_extract(j, '$.items[*]')) AS u(item)
= 1 | p | 2
= 1 | q | 3
= 2 | p | NULL

-- DuckDB
SELECT id, unnest((j -> 'tags')::VARCHAR[]) FROM ev
= 1 | a
= 1 | b
= 3 | NULL
= 3 | a
= 3 | c

SELECT j::JSON ->> 'name', j::JSON -> 'who' ->> 'id', j::JSON -> 'tags' ->> -1, id FROM ev
=  | NULL | NULL | 2
= NULL | NULL | NULL | 4
= NULL | NULL | NULL | 5
= NULL | NULL | a | 3
= Zoë | 10 | b | 1

SELECT id, j::JSON ->> 'price', j::JSON -> 'name' FROM ev
= 1 | 1.50 | "Zoë"
= 2 | 20 | ""
= 3 | NULL | null
= 4 | NULL | NULL
= 5 | NULL | NULL

SELECT id, j::JSONB ->> 'n', j::JSONB #>> '{who,city}', j::JSON #> '{tags,0}' FROM ev
= 1 | 7 | Köln | "a"
= 2 | -3 | NULL | NULL
= 3 | NULL | NULL | "c"
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

SELECT id, json_extract_path_text(j::JSON, 'who', 'city'), json_typeof(j::JSON -> 'n'), json_array_length(j::JSON -> 'tags')
  FROM ev
= 1 | Köln | number | 2
= 2 | NULL | string | 0
= 3 | NULL | NULL | 3
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

SELECT id, tag FROM ev, json_array_elements_text(j::JSON -> 'tags') AS u(tag)
= 1 | a
= 1 | b
= 3 | NULL
= 3 | a
= 3 | c

SELECT id, item ->> 'sku' FROM cart LEFT JOIN LATERAL jsonb_array_elements(j::JSONB -> 'items') AS u(item) ON true
= 1 | p
= 1 | q
= 2 | p
= 3 | NULL
