CREATE TABLE n AS SELECT id::INT AS id, i::INT AS i, k::INT AS k, m::DECIMAL(8,2) AS m, f::FLOAT8 AS f FROM (VALUES
  (1, 7, 2, 2.50, 2.5), (2, -7, 2, -2.50, -2.5), (3, 15, -4, 1.15, 0.5), (4, 0, 0, 999999.95, 3.5), (5, NULL, 3, NULL, NULL)
  ) v(id, i, k, m, f)

CREATE TABLE edge AS SELECT id::INT AS id, s::SMALLINT AS s, i::INT AS i, b::BIGINT AS b FROM (VALUES
  (1, 32767, 2147483647, 9223372036854775807), (2, -32768, -2147483648, -9223372036854775808), (3, 1, 1, 1)) v(id, s, i, b)

CREATE TABLE odd AS SELECT id::INT AS id, f::FLOAT8 AS f FROM (VALUES
  (1, 'NaN'), (2, 'Infinity'), (3, '-Infinity'), (4, '0'), (5, '1e308'), (6, NULL)) v(id, f)

SELECT 1.50, .5, 007, -0.0
= 1.50 | 0.5 | 7 | 0.0

SELECT 0.1 + 0.2, 0.1 + 0.2 = 0.3, 0.1::FLOAT8 + 0.2::FLOAT8
= 0.3 | true | 0.30000000000000004

SELECT 1e3, 1.5e-2, 2.5E+2
= 1000 | 0.015 | 250

SELECT 2147483648 + 1, -2147483648, 9223372036854775808, 12345678901234567890.12 + 1
= 2147483649 | -2147483648 | 9223372036854775808 | 12345678901234567891.12

SELECT 2 + 3 * 4, 10 - 4 - 3, 100 / 10 / 5, 2 * 7 % 4
= 14 | 3 | 2 | 2

SELECT (-2 ^ 2)::INT, (2 ^ 3 ^ 2)::INT, (2 * 3 ^ 2)::INT
= 4 | 64 | 18

SELECT id, - -i, -i * -k, i - -1 FROM n
= 1 | 7 | 14 | 8
= 2 | -7 | -14 | -6
= 3 | 15 | -60 | 16
= 4 | 0 | 0 | 1
= 5 | NULL | NULL | NULL

SELECT id, i / k, i % k, mod(i, k) FROM n WHERE k <> 0
= 1 | 3 | 1 | 1
= 2 | -3 | -1 | -1
= 3 | -3 | 3 | 3
= 5 | NULL | NULL | NULL

SELECT i / k FROM n
!

SELECT i % k FROM n
!

SELECT m / k FROM n
!

SELECT f / k FROM n
!

SELECT id, i / nullif(k, 0), CASE WHEN k = 0 THEN 0 ELSE i / k END FROM n
= 1 | 3 | 3
= 2 | -3 | -3
= 3 | -3 | -3
= 4 | NULL | 0
= 5 | NULL | NULL

SELECT id, coalesce(k, 1 / (k - k)) FROM n
= 1 | 2
= 2 | 2
= 3 | -4
= 4 | 0
= 5 | 3

SELECT id FROM (SELECT * FROM n WHERE k <> 0) s WHERE 10 / k > 3
= 1
= 2

-- DuckDB
SELECT id, i // k FROM n WHERE k <> 0
= 1 | 3
= 2 | -3
= 3 | -3
= 5 | NULL

SELECT id, div(m, 2), div(i, 2) FROM n
= 1 | 1 | 3
= 2 | -1 | -3
= 3 | 0 | 7
= 4 | 499999 | 0
= 5 | NULL | NULL

SELECT id, round(100.0 * i / nullif(k, 0), 2), round(i / 3.0, 4) FROM n
= 1 | 350.00 | 2.3333
= 2 | -350.00 | -2.3333
= 3 | -375.00 | 5.0000
= 4 | NULL | 0.0000
= 5 | NULL | NULL

SELECT id, i / 2 * 2.0, i::FLOAT8 / 2 FROM n
= 1 | 6.0 | 3.5
= 2 | -6.0 | -3.5
= 3 | 14.0 | 7.5
= 4 | 0.0 | 0
= 5 | NULL | NULL

SELECT id, m * 1.1, m + 0.005, m - 1, m * m FROM n
= 1 | 2.750 | 2.505 | 1.50 | 6.2500
= 2 | -2.750 | -2.495 | -3.50 | 6.2500
= 3 | 1.265 | 1.155 | 0.15 | 1.3225
= 4 | 1099999.945 | 999999.955 | 999998.95 | 999999900000.0025
= 5 | NULL | NULL | NULL | NULL

SELECT id, round(m * 1.1, 2), (m * 100)::BIGINT FROM n
= 1 | 2.75 | 250
= 2 | -2.75 | -250
= 3 | 1.27 | 115
= 4 | 1099999.95 | 99999995
= 5 | NULL | NULL

SELECT id, round(m / 3, 4), round(1 / m, 4), round(m / nullif(k, 0), 3) FROM n
= 1 | 0.8333 | 0.4000 | 1.250
= 2 | -0.8333 | -0.4000 | -1.250
= 3 | 0.3833 | 0.8696 | -0.288
= 4 | 333333.3167 | 0.0000 | NULL
= 5 | NULL | NULL | NULL

SELECT id, m % 1, m % 0.4, mod(m, 2) FROM n
= 1 | 0.50 | 0.10 | 0.50
= 2 | -0.50 | -0.10 | -0.50
= 3 | 0.15 | 0.35 | 1.15
= 4 | 0.95 | 0.35 | 1.95
= 5 | NULL | NULL | NULL

SELECT id, m * f, i + f, f / 4 FROM n WHERE id <> 4
= 1 | 6.25 | 9.5 | 0.625
= 2 | 6.25 | -9.5 | -0.625
= 3 | 0.575 | 15.5 | 0.125
= 5 | NULL | NULL | NULL

SELECT id, m = 1.15, m = 2.5, m > 1.149, m = f FROM n
= 1 | false | true | true | true
= 2 | false | false | false | true
= 3 | true | false | true | false
= 4 | false | false | true | false
= 5 | NULL | NULL | NULL | NULL

SELECT id FROM n WHERE m IN (1.15, 2.5, 3) OR i = 0.0
= 1
= 3
= 4

SELECT id, i > 6.5, i = 7.4, i <= -7.5, i < 3000000000 FROM n
= 1 | true | false | false | true
= 2 | false | false | false | true
= 3 | true | false | false | true
= 4 | false | false | false | true
= 5 | NULL | NULL | NULL | NULL

SELECT id, round(m), round(m, 1), round(m, -1), round(m, 3) FROM n
= 1 | 3 | 2.5 | 0 | 2.500
= 2 | -3 | -2.5 | 0 | -2.500
= 3 | 1 | 1.2 | 0 | 1.150
= 4 | 1000000 | 1000000.0 | 1000000 | 999999.950
= 5 | NULL | NULL | NULL | NULL

-- PostgreSQL rounds a double's half to even, and a decimal's away from zero.
SELECT id, round(f), round(f::DECIMAL(4,1)) FROM n
= 1 | 2 | 3
= 2 | -2 | -3
= 3 | 0 | 1
= 4 | 4 | 4
= 5 | NULL | NULL

-- DuckDB
SELECT id, round(f / 4, 2), round(f * 10, -1) FROM n
= 1 | 0.63 | 30
= 2 | -0.63 | -30
= 3 | 0.13 | 10
= 4 | 0.88 | 40
= 5 | NULL | NULL

SELECT id, round(i, -1), round(i, 0), round(i) FROM n
= 1 | 10 | 7 | 7
= 2 | -10 | -7 | -7
= 3 | 20 | 15 | 15
= 4 | 0 | 0 | 0
= 5 | NULL | NULL | NULL

SELECT round(0.5), round(-1.5), round(2.675, 2), round(9.995, 2)
= 1 | -2 | 2.68 | 10.00

SELECT id, ceil(m), floor(m), ceiling(f), floor(f) FROM n
= 1 | 3 | 2 | 3 | 2
= 2 | -2 | -3 | -2 | -3
= 3 | 2 | 1 | 1 | 0
= 4 | 1000000 | 999999 | 4 | 3
= 5 | NULL | NULL | NULL | NULL

SELECT id, trunc(m), trunc(m, 1), trunc(f), trunc(m, -2) FROM n
= 1 | 2 | 2.5 | 2 | 0
= 2 | -2 | -2.5 | -2 | 0
= 3 | 1 | 1.1 | 0 | 0
= 4 | 999999 | 999999.9 | 3 | 999900
= 5 | NULL | NULL | NULL | NULL

SELECT id, ceil(i / 2), ceil(i / 2.0), floor(i / 10.0) * 10 FROM n
= 1 | 3 | 4 | 0
= 2 | -3 | -3 | -10
= 3 | 7 | 8 | 10
= 4 | 0 | 0 | 0
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, round_even(f, 0) FROM n
= 1 | 2
= 2 | -2
= 3 | 0
= 4 | 4
= 5 | NULL

SELECT id, abs(i), abs(m), sign(i), sign(f) FROM n
= 1 | 7 | 2.50 | 1 | 1
= 2 | 7 | 2.50 | -1 | -1
= 3 | 15 | 1.15 | 1 | 1
= 4 | 0 | 999999.95 | 0 | 1
= 5 | NULL | NULL | NULL | NULL

SELECT id, power(i, 2), pow(2, k), i ^ 2 FROM n
= 1 | 49 | 4 | 49
= 2 | 49 | 4 | 49
= 3 | 225 | 0.0625 | 225
= 4 | 0 | 1 | 0
= 5 | NULL | 8 | NULL

-- DuckDB
SELECT id, i ** 2 FROM n
= 1 | 49
= 2 | 49
= 3 | 225
= 4 | 0
= 5 | NULL

SELECT id, power(1.05, k)::DECIMAL(9,4), power(m, 2)::DECIMAL(9,4) FROM n WHERE id < 4
= 1 | 1.1025 | 6.2500
= 2 | 1.1025 | 6.2500
= 3 | 0.8227 | 1.3225

SELECT power(f, 0.5) FROM n
!

SELECT power(i, -1) FROM n
!

SELECT id, sqrt(abs(i))::DECIMAL(10,5), cbrt(i)::DECIMAL(10,5), exp(f)::DECIMAL(10,5) FROM n
= 1 | 2.64575 | 1.91293 | 12.18249
= 2 | 2.64575 | -1.91293 | 0.08208
= 3 | 3.87298 | 2.46621 | 1.64872
= 4 | 0.00000 | 0.00000 | 33.11545
= 5 | NULL | NULL | NULL

SELECT sqrt(i) FROM n
!

SELECT ln(i) FROM n WHERE id = 4
!

SELECT id, ln(i)::DECIMAL(9,5), log(i)::DECIMAL(9,5), log10(i)::DECIMAL(9,5), log(2, i)::DECIMAL(9,5) FROM n WHERE i > 0
= 1 | 1.94591 | 0.84510 | 0.84510 | 2.80735
= 3 | 2.70805 | 1.17609 | 1.17609 | 3.90689

SELECT id, CASE WHEN i > 0 THEN ln(i) END::DECIMAL(9,4) FROM n
= 1 | 1.9459
= 2 | NULL
= 3 | 2.7081
= 4 | NULL
= 5 | NULL

-- DuckDB
SELECT id, log2(abs(k)) FROM n WHERE k IN (2, -4)
= 1 | 1
= 2 | 1
= 3 | 2

SELECT pi()::DECIMAL(9,6), degrees(pi()), sin(radians(30))::DECIMAL(9,6), atan2(1, -1)::DECIMAL(9,6)
= 3.141593 | 180 | 0.500000 | 2.356194

SELECT acos(f) FROM n
!

SELECT id, greatest(i, k), least(i, k, 1), greatest(m, 0)::DECIMAL(8,2), least(f, NULL) FROM n
= 1 | 7 | 1 | 2.50 | 2.5
= 2 | 2 | -7 | 0.00 | -2.5
= 3 | 15 | -4 | 1.15 | 0.5
= 4 | 0 | 0 | 999999.95 | 3.5
= 5 | 3 | 1 | 0.00 | NULL

SELECT id, gcd(i, k), lcm(i, k), factorial(abs(k)) FROM n
= 1 | 1 | 14 | 2
= 2 | 1 | 14 | 2
= 3 | 1 | 60 | 24
= 4 | 0 | 0 | 1
= 5 | NULL | NULL | 6

SELECT id, width_bucket(i, 0, 15, 3), width_bucket(m, -2.5, 2.5, 5) FROM n
= 1 | 2 | 6
= 2 | 0 | 1
= 3 | 4 | 4
= 4 | 1 | 6
= 5 | NULL | NULL

SELECT id, i & 3, i | 8, ~i, i >> 1 FROM n
= 1 | 3 | 15 | -8 | 3
= 2 | 1 | -7 | 6 | -4
= 3 | 3 | 15 | -16 | 7
= 4 | 0 | 8 | -1 | 0
= 5 | NULL | NULL | NULL | NULL

SELECT 1 << 2 + 1, 6 & 3 + 1, 1 | 2 & 4, 5 # 1
= 8 | 4 | 0 | 4

-- Millpond
SELECT i + 1 FROM edge
= -2147483647
= 2
= 2147483648

SELECT s + s FROM edge
!

SELECT b * 2 FROM edge
!

SELECT -i FROM edge
!

SELECT abs(b) FROM edge
!

-- Millpond
SELECT i / -1 FROM edge
= -1
= -2147483647
= 2147483648

SELECT id, i::BIGINT + 1, s::INT * 2, b + 0.5, i + 3000000000 FROM edge
= 1 | 2147483648 | 65534 | 9223372036854775807.5 | 5147483647
= 2 | -2147483647 | -65536 | -9223372036854775807.5 | 852516352
= 3 | 2 | 2 | 1.5 | 3000000001

-- An integer literal is an INT, so a SMALLINT widens.
SELECT id, s + 1, s * 100 FROM edge
= 1 | 32768 | 3276700
= 2 | -32767 | -3276800
= 3 | 2 | 100

SELECT id, b = 9223372036854775806, b > 9223372036854775806.5, s < 40000 FROM edge
= 1 | false | true | true
= 2 | false | false | true
= 3 | false | false | true

-- Millpond
SELECT f * 10 FROM odd WHERE id = 5
= Infinity

SELECT id, f = f, f > 1e308::FLOAT8, f = 'NaN', f < 'Infinity' FROM odd
= 1 | true | true | true | false
= 2 | true | true | false | false
= 3 | true | false | false | true
= 4 | true | false | false | true
= 5 | true | false | false | true
= 6 | NULL | NULL | NULL | NULL

SELECT id, f - f, f * 0, abs(f), greatest(f, 1) FROM odd
= 1 | NaN | NaN | NaN | NaN
= 2 | NaN | NaN | Infinity | Infinity
= 3 | NaN | NaN | Infinity | 1
= 4 | 0 | 0 | 0 | 1
= 5 | 0 | 0 | 1e+308 | 1e+308
= 6 | NULL | NULL | NULL | 1

-- DuckDB
SELECT id, isnan(f), isinf(f), isfinite(f) FROM odd
= 1 | true | false | false
= 2 | false | true | false
= 3 | false | true | false
= 4 | false | false | true
= 5 | false | false | true
= 6 | NULL | NULL | NULL

SELECT id, nullif(f, 'NaN'), floor(f) FROM odd ORDER BY f DESC
> 6 | NULL | NULL
> 1 | NULL | NaN
> 2 | Infinity | Infinity
> 5 | 1e+308 | 1e+308
> 4 | 0 | 0
> 3 | -Infinity | -Infinity

SELECT id, -f = 0, -f < 0 FROM odd WHERE id = 4
= 4 | true | false

SELECT id, i IN (7, NULL), i NOT IN (7, NULL), i IN (k, 15), i NOT IN (0, k + 5) FROM n
= 1 | true | false | false | false
= 2 | NULL | NULL | false | true
= 3 | NULL | NULL | true | true
= 4 | NULL | NULL | true | false
= 5 | NULL | NULL | NULL | NULL

SELECT id FROM n WHERE 2 IN (id, k) AND 2 IN (k, i)
= 1
= 2

SELECT id, NOT i > 0 AND k > 0, i > 0 OR k > 0 AND m < 0, NOT i IS NULL FROM n
= 1 | false | true | true
= 2 | true | true | true
= 3 | false | true | true
= 4 | false | false | true
= 5 | NULL | NULL | false

SELECT id, i IS DISTINCT FROM 7 AND k = 2, i IS NOT DISTINCT FROM k OR id = 1, i + 1 IS NULL FROM n
= 1 | false | true | false
= 2 | true | false | false
= 3 | false | false | false
= 4 | false | true | false
= 5 | false | false | true

SELECT id, i > 0 IS TRUE, i > 0 IS NOT FALSE, (i > 0) IS UNKNOWN, i = k IS NULL FROM n
= 1 | true | true | false | false
= 2 | false | false | false | false
= 3 | true | true | false | false
= 4 | false | false | false | false
= 5 | false | true | true | true

SELECT id, i > 0 AND false, i > 0 OR true, i > 0 OR NOT i > 0, (i > 0) = (k > 0) FROM n
= 1 | false | true | true | true
= 2 | false | true | true | false
= 3 | false | true | true | false
= 4 | false | true | true | true
= 5 | false | true | NULL | NULL

SELECT id, i * 0, i - i, i = i, m * 0 FROM n
= 1 | 0 | 0 | true | 0.00
= 2 | 0 | 0 | true | 0.00
= 3 | 0 | 0 | true | 0.00
= 4 | 0 | 0 | true | 0.00
= 5 | NULL | NULL | NULL | NULL

SELECT id, CASE i WHEN 7 THEN 1 WHEN NULL THEN 2 WHEN k THEN 3 END, if_zero FROM (SELECT *, nullif(i, 0) AS if_zero FROM n) s
= 1 | 1 | 7
= 2 | NULL | -7
= 3 | NULL | 15
= 4 | 3 | NULL
= 5 | NULL | NULL

-- DuckDB
SELECT id, if(i > 0, i, k), ifnull(i, -1) FROM n
= 1 | 7 | 7
= 2 | 2 | -7
= 3 | 15 | 15
= 4 | 0 | 0
= 5 | 3 | -1

-- Millpond: beside a number, a column of text is read as one.
SELECT greatest(x, 9), coalesce(x, 0) + 1 FROM (VALUES ('10')) v(x)
= 10 | 11

SELECT FLOAT8 '0' IN (FLOAT8 'Infinity', -FLOAT8 '0'), x IN (0, 1), x IN (-FLOAT8 '0', 1) FROM (SELECT -FLOAT8 '0' AS x) v
= true | true | true
