CREATE TABLE c AS SELECT id::INT AS id, i::INT AS i, m::DECIMAL(7,3) AS m, f::FLOAT8 AS f, b::BOOLEAN AS b FROM (VALUES
  (1, 0, 0.500, 0.5, true), (2, -3, -2.500, -2.5, false), (3, 40000, 99.995, 1.5, true), (4, 12, 19.994, 1234.5678, NULL),
  (5, NULL, NULL, NULL, false)) v(id, i, m, f, b)

CREATE TABLE raw AS SELECT id::INT AS id, whole::TEXT AS whole, price::TEXT AS price, flag::TEXT AS flag, at_::TEXT AS at_
  FROM (VALUES (1, ' 42 ', '1.005', 'yes', '2024-02-29 23:59:59.5'), (2, '-007', '-.5', 'F', '2024-03-01T01:02:03Z'),
  (3, '+5', '1e2', '1', '2024-03-01 01:00:00+05:30'), (4, NULL, ' 3 ', 'TRUE', '9999-12-31')) v(id, whole, price, flag, at_)

CREATE TABLE dirty AS SELECT id::INT AS id, s::TEXT AS s FROM (VALUES
  (1, '12'), (2, ''), (3, 'n/a'), (4, '3000000000'), (5, '2023-02-29'), (6, '2024-02-29')) v(id, s)

CREATE TABLE w AS SELECT id::INT AS id, d::DATE AS d, ts::TIMESTAMP AS ts, tz::TIMESTAMPTZ AS tz FROM (VALUES
  (1, '2024-02-29', '2024-02-29 10:00:00', '2024-02-29 23:30:00-05'),
  (2, '0001-01-01', '1969-12-31 23:59:59.75', '1969-12-31 23:59:59.123456+00'),
  (3, '9999-12-31', '9999-12-31 00:00:00', '2024-07-01 00:30:00+02'), (4, NULL, NULL, NULL)) v(id, d, ts, tz)

SELECT id, m::INT, CAST(m AS BIGINT), m::SMALLINT FROM c
= 1 | 1 | 1 | 1
= 2 | -3 | -3 | -3
= 3 | 100 | 100 | 100
= 4 | 20 | 20 | 20
= 5 | NULL | NULL | NULL

SELECT id, f::INT, f::BIGINT FROM c
= 1 | 0 | 0
= 2 | -2 | -2
= 3 | 2 | 2
= 4 | 1235 | 1235
= 5 | NULL | NULL

SELECT 2.5::INT, -2.5::INT, 2.5::FLOAT8::INT, 3.5::REAL::INT
= 3 | -3 | 2 | 4

SELECT id, m::DECIMAL(6,2), m::NUMERIC(5), m::DECIMAL(20,6) FROM c
= 1 | 0.50 | 1 | 0.500000
= 2 | -2.50 | -3 | -2.500000
= 3 | 100.00 | 100 | 99.995000
= 4 | 19.99 | 20 | 19.994000
= 5 | NULL | NULL | NULL

SELECT m::DECIMAL(4,2) FROM c
!

SELECT id, f::DECIMAL(10,2), f::NUMERIC(10,0) FROM c
= 1 | 0.50 | 1
= 2 | -2.50 | -3
= 3 | 1.50 | 2
= 4 | 1234.57 | 1235
= 5 | NULL | NULL

SELECT 1.005::FLOAT8::DECIMAL(5,2), 2.675::FLOAT8::DECIMAL(5,2), 0.1::REAL::DECIMAL(5,3)
= 1.01 | 2.68 | 0.100

-- A bare NUMERIC keeps every digit.
SELECT id, round(f::NUMERIC, 4), round(i::NUMERIC / 7, 5), round(m::DECIMAL, 2) FROM c
= 1 | 0.5000 | 0.00000 | 0.50
= 2 | -2.5000 | -0.42857 | -2.50
= 3 | 1.5000 | 5714.28571 | 100.00
= 4 | 1234.5678 | 1.71429 | 19.99
= 5 | NULL | NULL | NULL

SELECT id, i::DECIMAL(10,2), i::DOUBLE PRECISION, i::REAL, m::FLOAT8 FROM c
= 1 | 0.00 | 0 | 0 | 0.5
= 2 | -3.00 | -3 | -3 | -2.5
= 3 | 40000.00 | 40000 | 40000 | 99.995
= 4 | 12.00 | 12 | 12 | 19.994
= 5 | NULL | NULL | NULL | NULL

SELECT 16777217::FLOAT, 16777217::REAL::BIGINT, 0.1::REAL::FLOAT8, 0.1::FLOAT4 = 0.1::FLOAT8
= 16777217 | 16777216 | 0.10000000149011612 | false

SELECT id, i::INT4, i::INT8, m::INT2, i::INTEGER FROM c
= 1 | 0 | 0 | 1 | 0
= 2 | -3 | -3 | -3 | -3
= 3 | 40000 | 40000 | 100 | 40000
= 4 | 12 | 12 | 20 | 12
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, m::DOUBLE, i::STRING, m::TINYINT FROM c
= 1 | 0.5 | 0 | 1
= 2 | -2.5 | -3 | -3
= 3 | 99.995 | 40000 | 100
= 4 | 19.994 | 12 | 20
= 5 | NULL | NULL | NULL

SELECT i::SMALLINT FROM c
!

SELECT i::DECIMAL(4,0) FROM c
!

SELECT (f * 1e10)::INT FROM c
!

SELECT 'NaN'::FLOAT8::INT
!

SELECT 'Infinity'::FLOAT8::DECIMAL(10,2)
!

SELECT id FROM c WHERE m::INT = 20 OR m::DECIMAL(6,2) = 100
= 3
= 4

SELECT id FROM c WHERE f::INT = 2 OR m::INT <= -3
= 2
= 3

SELECT id FROM c WHERE i::TEXT < '2'
= 1
= 2
= 4

SELECT id, i::TEXT, m::TEXT, f::TEXT, b::TEXT FROM c
= 1 | 0 | 0.500 | 0.5 | true
= 2 | -3 | -2.500 | -2.5 | false
= 3 | 40000 | 99.995 | 1.5 | true
= 4 | 12 | 19.994 | 1234.5678 | NULL
= 5 | NULL | NULL | NULL | false

SELECT id, i::FLOAT8::TEXT, (m * 2)::VARCHAR FROM c
= 1 | 0 | 1.000
= 2 | -3 | -5.000
= 3 | 40000 | 199.990
= 4 | 12 | 39.988
= 5 | NULL | NULL

SELECT 1e15::FLOAT8::TEXT, 1e14::FLOAT8::TEXT, 0.0001::FLOAT8::TEXT, 0.00001::FLOAT8::TEXT
= 1e+15 | 100000000000000 | 0.0001 | 1e-05

SELECT 'nan'::FLOAT8::TEXT, 'inf'::FLOAT8::TEXT, '-infinity'::FLOAT8::TEXT, 1.1::REAL::TEXT
= NaN | Infinity | -Infinity | 1.1

SELECT id, b::INT, i::BOOLEAN, (i > 0)::INT + 1 FROM c
= 1 | 1 | false | 1
= 2 | 0 | true | 1
= 3 | 1 | true | 2
= 4 | NULL | true | 2
= 5 | 0 | NULL | NULL

-- DuckDB
SELECT id, b::BIGINT, m::BOOLEAN, b::DOUBLE FROM c
= 1 | 1 | true | 1
= 2 | 0 | true | 0
= 3 | 1 | true | 1
= 4 | NULL | true | NULL
= 5 | 0 | NULL | 0

SELECT id, whole::INT, whole::BIGINT, whole::FLOAT8, whole::DECIMAL(5,1) FROM raw
= 1 | 42 | 42 | 42 | 42.0
= 2 | -7 | -7 | -7 | -7.0
= 3 | 5 | 5 | 5 | 5.0
= 4 | NULL | NULL | NULL | NULL

SELECT id, price::DECIMAL(6,2), price::FLOAT8, round(price::NUMERIC, 3) FROM raw
= 1 | 1.01 | 1.005 | 1.005
= 2 | -0.50 | -0.5 | -0.500
= 3 | 100.00 | 100 | 100.000
= 4 | 3.00 | 3 | 3.000

SELECT price::INT FROM raw WHERE id = 1
!

SELECT id, flag::BOOLEAN, NOT flag::BOOL FROM raw
= 1 | true | false
= 2 | false | true
= 3 | true | false
= 4 | true | false

SELECT 'on'::BOOLEAN, 'off'::BOOLEAN, ' t '::BOOLEAN, 'n'::BOOLEAN
= true | false | true | false

SELECT id, at_::TIMESTAMPTZ, at_::DATE FROM raw
= 1 | 2024-02-29 23:59:59.5+00 | 2024-02-29
= 2 | 2024-03-01 01:02:03+00 | 2024-03-01
= 3 | 2024-02-29 19:30:00+00 | 2024-03-01
= 4 | 9999-12-31 00:00:00+00 | 9999-12-31

-- A cast to TIMESTAMP drops the offset.
SELECT id, at_::TIMESTAMP FROM raw
= 1 | 2024-02-29 23:59:59.5
= 2 | 2024-03-01 01:02:03
= 3 | 2024-03-01 01:00:00
= 4 | 9999-12-31 00:00:00

SELECT s::INT FROM dirty WHERE id = 2
!

SELECT s::INT FROM dirty WHERE id = 4
!

SELECT s::FLOAT8 FROM dirty WHERE id = 3
!

SELECT s::BOOLEAN FROM dirty WHERE id = 1
!

SELECT s::DATE FROM dirty WHERE id = 5
!

SELECT '1,234.50'::DECIMAL(10,2)
!

SELECT id, nullif(s, '')::BIGINT FROM dirty WHERE id IN (1, 2, 4)
= 1 | 12
= 2 | NULL
= 4 | 3000000000

SELECT id, CASE WHEN s ~ '^[0-9]+$' THEN s::BIGINT END FROM dirty
= 1 | 12
= 2 | NULL
= 3 | NULL
= 4 | 3000000000
= 5 | NULL
= 6 | NULL

-- DuckDB
SELECT id, TRY_CAST(s AS INT), TRY_CAST(s AS BIGINT), TRY_CAST(s AS DECIMAL(5,1)), TRY_CAST(s AS DOUBLE) FROM dirty
= 1 | 12 | 12 | 12.0 | 12
= 2 | NULL | NULL | NULL | NULL
= 3 | NULL | NULL | NULL | NULL
= 4 | NULL | 3000000000 | NULL | 3000000000
= 5 | NULL | NULL | NULL | NULL
= 6 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, TRY_CAST(s AS DATE), TRY_CAST(s AS TIMESTAMP), TRY_CAST(s AS BOOLEAN) FROM dirty
= 1 | NULL | NULL | NULL
= 2 | NULL | NULL | NULL
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL
= 6 | 2024-02-29 | 2024-02-29 00:00:00 | NULL

-- DuckDB
SELECT id, TRY_CAST(i AS SMALLINT), TRY_CAST(m AS DECIMAL(4,2)), TRY_CAST(m AS INT) FROM c
= 1 | 0 | 0.50 | 1
= 2 | -3 | -2.50 | -3
= 3 | NULL | NULL | 100
= 4 | 12 | 19.99 | 20
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, TRY_CAST(whole AS INT), TRY_CAST(price AS DECIMAL(6,2)), TRY_CAST(flag AS BOOLEAN) FROM raw
= 1 | 42 | 1.01 | true
= 2 | -7 | -0.50 | false
= 3 | 5 | 100.00 | true
= 4 | NULL | 3.00 | true

SELECT 'héllo'::VARCHAR(2), CAST(12345 AS VARCHAR(3)), 'abc'::CHARACTER VARYING(10), 'abc'::CHAR(2)
= hé | 123 | abc | ab

SELECT id, d::TEXT, ts::TEXT, tz::TEXT FROM w
= 1 | 2024-02-29 | 2024-02-29 10:00:00 | 2024-03-01 04:30:00+00
= 2 | 0001-01-01 | 1969-12-31 23:59:59.75 | 1969-12-31 23:59:59.123456+00
= 3 | 9999-12-31 | 9999-12-31 00:00:00 | 2024-06-30 22:30:00+00
= 4 | NULL | NULL | NULL

SELECT id, d::TIMESTAMP, d::TIMESTAMPTZ, ts::DATE, tz::DATE FROM w
= 1 | 2024-02-29 00:00:00 | 2024-02-29 00:00:00+00 | 2024-02-29 | 2024-03-01
= 2 | 0001-01-01 00:00:00 | 0001-01-01 00:00:00+00 | 1969-12-31 | 1969-12-31
= 3 | 9999-12-31 00:00:00 | 9999-12-31 00:00:00+00 | 9999-12-31 | 2024-06-30
= 4 | NULL | NULL | NULL | NULL

SELECT id, ts::TIMESTAMP WITH TIME ZONE, tz::TIMESTAMP WITHOUT TIME ZONE, ts::TIME FROM w
= 1 | 2024-02-29 10:00:00+00 | 2024-03-01 04:30:00 | 10:00:00
= 2 | 1969-12-31 23:59:59.75+00 | 1969-12-31 23:59:59.123456 | 23:59:59.75
= 3 | 9999-12-31 00:00:00+00 | 2024-06-30 22:30:00 | 00:00:00
= 4 | NULL | NULL | NULL

SELECT id, ts::TIMESTAMP(0), tz::TIMESTAMP(3) FROM w
= 1 | 2024-02-29 10:00:00 | 2024-03-01 04:30:00
= 2 | 1970-01-01 00:00:00 | 1969-12-31 23:59:59.123
= 3 | 9999-12-31 00:00:00 | 2024-06-30 22:30:00
= 4 | NULL | NULL

-- DuckDB
SELECT id, d::DATETIME FROM w
= 1 | 2024-02-29 00:00:00
= 2 | 0001-01-01 00:00:00
= 3 | 9999-12-31 00:00:00
= 4 | NULL

SELECT id FROM w WHERE ts::DATE = '2024-02-29' OR tz::DATE = '1969-12-31'
= 1
= 2

SELECT id, d = ts, d < ts, ts < tz, d < tz FROM w
= 1 | false | true | true | true
= 2 | false | true | false | true
= 3 | true | false | false | false
= 4 | NULL | NULL | NULL | NULL

SELECT id, d >= '2024-02-29', ts = '9999-12-31', tz > '2024-03-01 04:00', d IN ('0001-01-01', '2024-02-29') FROM w
= 1 | true | false | true | true
= 2 | false | false | false | true
= 3 | true | true | true | false
= 4 | NULL | NULL | NULL | NULL

SELECT id, coalesce(d, '1900-01-01'), coalesce(ts, '9999-12-31'), nullif(d, '9999-12-31'), least(d, '2025-01-01') FROM w
= 1 | 2024-02-29 | 2024-02-29 10:00:00 | 2024-02-29 | 2024-02-29
= 2 | 0001-01-01 | 1969-12-31 23:59:59.75 | 0001-01-01 | 0001-01-01
= 3 | 9999-12-31 | 9999-12-31 00:00:00 | NULL | 2025-01-01
= 4 | 1900-01-01 | 9999-12-31 00:00:00 | NULL | 2025-01-01

SELECT id, CASE WHEN id = 1 THEN d ELSE ts END, coalesce(d, ts), greatest(ts, tz) FROM w
= 1 | 2024-02-29 00:00:00 | 2024-02-29 00:00:00 | 2024-03-01 04:30:00+00
= 2 | 1969-12-31 23:59:59.75 | 0001-01-01 00:00:00 | 1969-12-31 23:59:59.75+00
= 3 | 9999-12-31 00:00:00 | 9999-12-31 00:00:00 | 9999-12-31 00:00:00+00
= 4 | NULL | NULL | NULL

SELECT '2024-2-9'::DATE, '20240229'::DATE, '2024/02/29'::DATE, ' 2024-02-29 '::DATE
= 2024-02-09 | 2024-02-29 | 2024-02-29 | 2024-02-29

-- Millpond
SELECT 'Feb 29, 2024'::DATE, '02/03/2024'::DATE, '29-Feb-2024'::DATE
!

SELECT '2024-01-01 10:00'::TIMESTAMP, '2024-01-01 24:00:00'::TIMESTAMP, '2024-01-01 00:00:00.1234567'::TIMESTAMP
= 2024-01-01 10:00:00 | 2024-01-02 00:00:00 | 2024-01-01 00:00:00.123457

SELECT '2024-07-01 12:00:00 America/New_York'::TIMESTAMPTZ, '2024-07-01 12:00:00 UTC'::TIMESTAMPTZ,
  '2024-07-01T12:00:00-0330'::TIMESTAMPTZ
= 2024-07-01 16:00:00+00 | 2024-07-01 12:00:00+00 | 2024-07-01 15:30:00+00

SELECT '9:05'::TIME, '23:59:59.25'::TIME, TIME '07:00:00'::TEXT
= 09:05:00 | 23:59:59.25 | 07:00:00

SELECT id, (i || ' days')::INTERVAL, (i || ' minutes')::INTERVAL::TEXT FROM c
= 1 | 00:00:00 | 00:00:00
= 2 | -3 days | -00:03:00
= 3 | 40000 days | 666:40:00
= 4 | 12 days | 00:12:00
= 5 | NULL | NULL

SELECT '1 year 14 months'::INTERVAL::TEXT, '01:30:00'::INTERVAL, 'P1DT2H'::INTERVAL
= 2 years 2 mons | 01:30:00 | 1 day 02:00:00

SELECT d::INT FROM w
!

SELECT i::DATE FROM c
!

SELECT id, i = '12', i + '1', m > '19.99', b = 't' FROM c
= 1 | false | 1 | false | true
= 2 | false | -2 | false | false
= 3 | false | 40001 | true | true
= 4 | true | 13 | true | NULL
= 5 | NULL | NULL | NULL | false

SELECT id, coalesce(i, '9'), i IN ('0', '12'), coalesce(b, 'false') FROM c
= 1 | 0 | true | true
= 2 | -3 | false | false
= 3 | 40000 | false | true
= 4 | 12 | true | false
= 5 | 9 | NULL | false

SELECT id FROM c WHERE i = 'twelve'
!

SELECT coalesce(i, 'none') FROM c
!

-- DuckDB
SELECT id FROM raw WHERE whole = 42
= 1

SELECT id, coalesce(i, 0.5)::DECIMAL(8,1), coalesce(m, f, 1), CASE WHEN b THEN i ELSE f END FROM c
= 1 | 0.0 | 0.5 | 0
= 2 | -3.0 | -2.5 | -2.5
= 3 | 40000.0 | 99.995 | 40000
= 4 | 12.0 | 19.994 | 1234.5678
= 5 | 0.5 | 1 | NULL

SELECT x::DECIMAL(12,1) FROM (SELECT 1 AS x UNION ALL SELECT 2.5 UNION ALL SELECT 3000000000 UNION ALL SELECT NULL) s
= 1.0
= 2.5
= 3000000000.0
= NULL

SELECT NULL::INT + 1, NULL::TEXT || 'a', CAST(NULL AS DATE), NULL::BOOLEAN OR true
= NULL | NULL | NULL | true

SELECT date(ts), date(tz), date('2024-02-29') FROM w
= 1969-12-31 | 1969-12-31 | 2024-02-29
= 2024-02-29 | 2024-03-01 | 2024-02-29
= 9999-12-31 | 2024-06-30 | 2024-02-29
= NULL | NULL | 2024-02-29

SELECT 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A12'::UUID::TEXT
= a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12

-- DuckDB
SELECT TRY_CAST('2.5' AS INT), TRY_CAST(' -0.5' AS BIGINT), TRY_CAST('1e2' AS INT), TRY_CAST('1e30' AS BIGINT), TRY_CAST('1,5' AS INT)
= 3 | -1 | 100 | NULL | NULL
