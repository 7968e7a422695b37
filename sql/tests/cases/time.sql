CREATE TABLE e AS SELECT id::INT AS id, d::DATE AS d, ts::TIMESTAMP AS ts, n::INT AS n FROM (VALUES
  (1, '2024-01-31', '2024-01-31 13:45:30.25', 1), (2, '2024-02-29', '2024-03-01 00:00:00', -12),
  (3, '2021-01-03', '2024-12-30 23:59:59', 0), (4, '1969-12-31', '1969-12-31 12:07:00', 45), (5, NULL, NULL, NULL)
  ) v(id, d, ts, n)

CREATE TABLE far AS SELECT id::INT AS id, d::DATE AS d, ts::TIMESTAMP AS ts FROM (VALUES
  (1, '0001-01-01', '0001-01-01 00:00:00'), (2, '9999-12-31', '9999-12-31 23:59:59.999999'),
  (3, '1900-02-28', '2000-02-29 06:00:00')) v(id, d, ts)

-- In New York, wall 1 is skipped and wall 2 is repeated; tz 2 and tz 3 are the two 01:30s.
CREATE TABLE z AS SELECT id::INT AS id, wall::TIMESTAMP AS wall, tz::TIMESTAMPTZ AS tz, place::TEXT AS place FROM (VALUES
  (1, '2024-03-10 02:30', '2024-03-10 07:00:00+00', 'America/New_York'),
  (2, '2024-11-03 01:30', '2024-11-03 05:30:00+00', 'Asia/Kolkata'),
  (3, '2024-10-27 02:30', '2024-11-03 06:30:00+00', 'Europe/Berlin'),
  (4, '2024-07-01 00:00', '2024-07-01 02:00:00+00', NULL)) v(id, wall, tz, place)

CREATE TABLE shift AS SELECT id::INT AS id, t::TIME AS t, v::INTERVAL AS v FROM (VALUES
  (1, '23:30:00', '90 minutes'), (2, '00:00:00', '1 month 2 days'), (3, '09:15:30.5', '-36 hours'), (4, NULL, NULL)) x(id, t, v)

SELECT id, d + 1, d - n, n + d, d - DATE '2024-01-01' FROM e
= 1 | 2024-02-01 | 2024-01-30 | 2024-02-01 | 30
= 2 | 2024-03-01 | 2024-03-12 | 2024-02-17 | 59
= 3 | 2021-01-04 | 2021-01-03 | 2021-01-03 | -1093
= 4 | 1970-01-01 | 1969-11-16 | 1970-02-14 | -19724
= 5 | NULL | NULL | NULL | NULL

SELECT id, d + INTERVAL '1 month', d - INTERVAL '1 year', d + INTERVAL '36 hours' FROM e
= 1 | 2024-02-29 00:00:00 | 2023-01-31 00:00:00 | 2024-02-01 12:00:00
= 2 | 2024-03-29 00:00:00 | 2023-02-28 00:00:00 | 2024-03-01 12:00:00
= 3 | 2021-02-03 00:00:00 | 2020-01-03 00:00:00 | 2021-01-04 12:00:00
= 4 | 1970-01-31 00:00:00 | 1968-12-31 00:00:00 | 1970-01-01 12:00:00
= 5 | NULL | NULL | NULL

SELECT id, d + n * INTERVAL '1 month', ts + INTERVAL '1 day' * n, ts - (n || ' hours')::INTERVAL FROM e
= 1 | 2024-02-29 00:00:00 | 2024-02-01 13:45:30.25 | 2024-01-31 12:45:30.25
= 2 | 2023-02-28 00:00:00 | 2024-02-18 00:00:00 | 2024-03-01 12:00:00
= 3 | 2021-01-03 00:00:00 | 2024-12-30 23:59:59 | 2024-12-30 23:59:59
= 4 | 1973-09-30 00:00:00 | 1970-02-14 12:07:00 | 1969-12-29 15:07:00
= 5 | NULL | NULL | NULL

SELECT id, d + INTERVAL '1 month' + INTERVAL '1 month', d + INTERVAL '2 months', d + INTERVAL '1 month -1 day' FROM e
= 1 | 2024-03-29 00:00:00 | 2024-03-31 00:00:00 | 2024-02-28 00:00:00
= 2 | 2024-04-29 00:00:00 | 2024-04-29 00:00:00 | 2024-03-28 00:00:00
= 3 | 2021-03-03 00:00:00 | 2021-03-03 00:00:00 | 2021-02-02 00:00:00
= 4 | 1970-02-28 00:00:00 | 1970-02-28 00:00:00 | 1970-01-30 00:00:00
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, d + INTERVAL 1 DAY, ts - INTERVAL (n) MONTH, ts + INTERVAL 2 HOURS FROM e
= 1 | 2024-02-01 00:00:00 | 2023-12-31 13:45:30.25 | 2024-01-31 15:45:30.25
= 2 | 2024-03-01 00:00:00 | 2025-03-01 00:00:00 | 2024-03-01 02:00:00
= 3 | 2021-01-04 00:00:00 | 2024-12-30 23:59:59 | 2024-12-31 01:59:59
= 4 | 1970-01-01 00:00:00 | 1966-03-31 12:07:00 | 1969-12-31 14:07:00
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, date_add(d, INTERVAL 1 MONTH), d + to_days(n), ts + to_hours(n) FROM e
= 1 | 2024-02-29 00:00:00 | 2024-02-01 00:00:00 | 2024-01-31 14:45:30.25
= 2 | 2024-03-29 00:00:00 | 2024-02-17 00:00:00 | 2024-02-29 12:00:00
= 3 | 2021-02-03 00:00:00 | 2021-01-03 00:00:00 | 2024-12-30 23:59:59
= 4 | 1970-01-31 00:00:00 | 1970-02-14 00:00:00 | 1970-01-02 09:07:00
= 5 | NULL | NULL | NULL

SELECT id, ts - d, ts - TIMESTAMP '2024-02-01 12:00:00', ts - d > INTERVAL '13 hours' FROM e
= 1 | 13:45:30.25 | -22:14:29.75 | true
= 2 | 1 day | 28 days 12:00:00 | true
= 3 | 1457 days 23:59:59 | 333 days 11:59:59 | true
= 4 | 12:07:00 | -19754 days -23:53:00 | false
= 5 | NULL | NULL | NULL

SELECT id, d + TIME '08:30', ts::TIME BETWEEN '12:00' AND '14:00' FROM e
= 1 | 2024-01-31 08:30:00 | true
= 2 | 2024-02-29 08:30:00 | false
= 3 | 2021-01-03 08:30:00 | false
= 4 | 1969-12-31 08:30:00 | true
= 5 | NULL | NULL

SELECT d + d FROM e
!

SELECT INTERVAL '1.5 days', INTERVAL '1.5 months', INTERVAL '2 weeks', INTERVAL '100 minutes'
= 1 day 12:00:00 | 1 mon 15 days | 14 days | 01:40:00

SELECT INTERVAL '3' DAY, INTERVAL '1 day 2 hours ago', INTERVAL '1h 30m', INTERVAL '250 milliseconds'
= 3 days | -1 days -02:00:00 | 01:30:00 | 00:00:00.25

-- DuckDB
SELECT DATE '2023-11-30' + INTERVAL '1 quarter'
= 2024-02-29 00:00:00

SELECT id, v * 2, v / 4, -v, v * 1.5 FROM shift
= 1 | 03:00:00 | 00:22:30 | -01:30:00 | 02:15:00
= 2 | 2 mons 4 days | 8 days | -1 mons -2 days | 1 mon 18 days
= 3 | -72:00:00 | -09:00:00 | 36:00:00 | -54:00:00
= 4 | NULL | NULL | NULL | NULL

SELECT id, v + INTERVAL '1 day', v > INTERVAL '1 hour', v = INTERVAL '32 days' FROM shift ORDER BY v
> 3 | 1 day -36:00:00 | false | false
> 1 | 1 day 01:30:00 | true | false
> 2 | 1 mon 3 days | true | true
> 4 | NULL | NULL | NULL

SELECT id, extract(epoch FROM v)::FLOAT8, extract(day FROM v), extract(hour FROM v), extract(minute FROM v) FROM shift
= 1 | 5400 | 0 | 1 | 30
= 2 | 2764800 | 2 | 0 | 0
= 3 | -129600 | 0 | -36 | 0
= 4 | NULL | NULL | NULL | NULL

SELECT id, justify_hours(v), justify_days(v * 20), date_trunc('hour', v) FROM shift
= 1 | 01:30:00 | 30:00:00 | 01:00:00
= 2 | 1 mon 2 days | 1 year 9 mons 10 days | 1 mon 2 days
= 3 | -1 days -12:00:00 | -720:00:00 | -36:00:00
= 4 | NULL | NULL | NULL

SELECT id, make_interval(days => n), make_interval(0, n), make_interval(hours => n, mins => 30) FROM e
= 1 | 1 day | 1 mon | 01:30:00
= 2 | -12 days | -1 years | -11:30:00
= 3 | 00:00:00 | 00:00:00 | 00:30:00
= 4 | 45 days | 3 years 9 mons | 45:30:00
= 5 | NULL | NULL | NULL

SELECT id, t + INTERVAL '45 minutes', t - INTERVAL '1 hour', t - TIME '09:00' FROM shift
= 1 | 00:15:00 | 22:30:00 | 14:30:00
= 2 | 00:45:00 | 23:00:00 | -09:00:00
= 3 | 10:00:30.5 | 08:15:30.5 | 00:15:30.5
= 4 | NULL | NULL | NULL

SELECT id, extract(hour FROM t), date_part('second', t), date_part('epoch', t) FROM shift
= 1 | 23 | 0 | 84600
= 2 | 0 | 0 | 0
= 3 | 9 | 30.5 | 33330.5
= 4 | NULL | NULL | NULL

SELECT id, extract(year FROM d), extract(quarter FROM d), extract(month FROM d), extract(day FROM d) FROM e
= 1 | 2024 | 1 | 1 | 31
= 2 | 2024 | 1 | 2 | 29
= 3 | 2021 | 1 | 1 | 3
= 4 | 1969 | 4 | 12 | 31
= 5 | NULL | NULL | NULL | NULL

SELECT id, extract(dow FROM d), extract(isodow FROM d), extract(doy FROM d) FROM e
= 1 | 3 | 3 | 31
= 2 | 4 | 4 | 60
= 3 | 0 | 7 | 3
= 4 | 3 | 3 | 365
= 5 | NULL | NULL | NULL

SELECT id, extract(week FROM d), extract(isoyear FROM d), extract(week FROM ts), extract(isoyear FROM ts) FROM e
= 1 | 5 | 2024 | 5 | 2024
= 2 | 9 | 2024 | 9 | 2024
= 3 | 53 | 2020 | 1 | 2025
= 4 | 1 | 1970 | 1 | 1970
= 5 | NULL | NULL | NULL | NULL

SELECT id, extract(second FROM ts)::FLOAT8, extract(milliseconds FROM ts)::FLOAT8, extract(microseconds FROM ts) FROM e
= 1 | 30.25 | 30250 | 30250000
= 2 | 0 | 0 | 0
= 3 | 59 | 59000 | 59000000
= 4 | 0 | 0 | 0
= 5 | NULL | NULL | NULL

SELECT id, date_part('epoch', ts), extract(epoch FROM d), (extract(epoch FROM ts - d) / 3600)::DECIMAL(12,3) FROM e
= 1 | 1706708730.25 | 1706659200 | 13.758
= 2 | 1709251200 | 1709164800 | 24.000
= 3 | 1735603199 | 1609632000 | 34992.000
= 4 | -42780 | -86400 | 12.117
= 5 | NULL | NULL | NULL

SELECT id, extract(century FROM d), extract(decade FROM d), extract(year FROM ts), extract(dow FROM d) FROM far
= 1 | 1 | 0 | 1 | 1
= 2 | 100 | 999 | 9999 | 5
= 3 | 19 | 190 | 2000 | 3

-- DuckDB
SELECT id, year(d), quarter(d), month(d), day(d) FROM e
= 1 | 2024 | 1 | 1 | 31
= 2 | 2024 | 1 | 2 | 29
= 3 | 2021 | 1 | 1 | 3
= 4 | 1969 | 4 | 12 | 31
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, dayofweek(d), dayofyear(d), weekofyear(d), yearweek(d) FROM e
= 1 | 3 | 31 | 5 | 202405
= 2 | 4 | 60 | 9 | 202409
= 3 | 0 | 3 | 53 | 202053
= 4 | 3 | 365 | 1 | 197001
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, hour(ts), minute(ts), second(ts), epoch(ts) FROM e
= 1 | 13 | 45 | 30 | 1706708730.25
= 2 | 0 | 0 | 0 | 1709251200
= 3 | 23 | 59 | 59 | 1735603199
= 4 | 12 | 7 | 0 | -42780
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, dayname(d), monthname(d), last_day(d), last_day(ts) FROM e
= 1 | Wednesday | January | 2024-01-31 | 2024-01-31
= 2 | Thursday | February | 2024-02-29 | 2024-03-31
= 3 | Sunday | January | 2021-01-31 | 2024-12-31
= 4 | Wednesday | December | 1969-12-31 | 1969-12-31
= 5 | NULL | NULL | NULL | NULL

SELECT id, date_trunc('year', ts), date_trunc('quarter', ts), date_trunc('month', ts), date_trunc('week', ts) FROM e
= 1 | 2024-01-01 00:00:00 | 2024-01-01 00:00:00 | 2024-01-01 00:00:00 | 2024-01-29 00:00:00
= 2 | 2024-01-01 00:00:00 | 2024-01-01 00:00:00 | 2024-03-01 00:00:00 | 2024-02-26 00:00:00
= 3 | 2024-01-01 00:00:00 | 2024-10-01 00:00:00 | 2024-12-01 00:00:00 | 2024-12-30 00:00:00
= 4 | 1969-01-01 00:00:00 | 1969-10-01 00:00:00 | 1969-12-01 00:00:00 | 1969-12-29 00:00:00
= 5 | NULL | NULL | NULL | NULL

SELECT id, date_trunc('DAY', ts), date_trunc('hour', ts), date_trunc('minute', ts), date_trunc('second', ts) FROM e
= 1 | 2024-01-31 00:00:00 | 2024-01-31 13:00:00 | 2024-01-31 13:45:00 | 2024-01-31 13:45:30
= 2 | 2024-03-01 00:00:00 | 2024-03-01 00:00:00 | 2024-03-01 00:00:00 | 2024-03-01 00:00:00
= 3 | 2024-12-30 00:00:00 | 2024-12-30 23:00:00 | 2024-12-30 23:59:00 | 2024-12-30 23:59:59
= 4 | 1969-12-31 00:00:00 | 1969-12-31 12:00:00 | 1969-12-31 12:07:00 | 1969-12-31 12:07:00
= 5 | NULL | NULL | NULL | NULL

-- Millpond
SELECT id, date_trunc('month', d) FROM e
= 1 | 2024-01-01 00:00:00
= 2 | 2024-02-01 00:00:00
= 3 | 2021-01-01 00:00:00
= 4 | 1969-12-01 00:00:00
= 5 | NULL

SELECT id, date_trunc('week', d)::DATE, (date_trunc('month', d) + INTERVAL '1 month' - INTERVAL '1 day')::DATE FROM e
= 1 | 2024-01-29 | 2024-01-31
= 2 | 2024-02-26 | 2024-02-29
= 3 | 2020-12-28 | 2021-01-31
= 4 | 1969-12-29 | 1969-12-31
= 5 | NULL | NULL

SELECT id, date_trunc('month', ts), date_trunc('week', ts), date_trunc('day', ts) FROM far
= 1 | 0001-01-01 00:00:00 | 0001-01-01 00:00:00 | 0001-01-01 00:00:00
= 2 | 9999-12-01 00:00:00 | 9999-12-27 00:00:00 | 9999-12-31 00:00:00
= 3 | 2000-02-01 00:00:00 | 2000-02-28 00:00:00 | 2000-02-29 00:00:00

SELECT date_trunc('fortnight', ts) FROM e
!

SELECT id, date_trunc('month', ts) = '2024-03-01', date_trunc('day', ts) >= '2024-01-31 01:00', extract(year FROM d) = 2024
  FROM e
= 1 | false | false | true
= 2 | true | true | true
= 3 | false | true | false
= 4 | false | false | false
= 5 | NULL | NULL | NULL

SELECT id FROM far WHERE extract(year FROM d) <= 9999 AND extract(year FROM ts) > 0 AND ts <= '9999-12-31'
= 1
= 3

SELECT id, d + 1, d - DATE '1970-01-01', ts - TIMESTAMP '2000-01-01' FROM far
= 1 | 0001-01-02 | -719162 | -730119 days
= 2 | 10000-01-01 | 2932896 | 2921939 days 23:59:59.999999
= 3 | 1900-03-01 | -25509 | 59 days 06:00:00

-- DuckDB
SELECT id, date_diff('day', d, ts), date_diff('month', d, ts), datediff('year', d, ts), date_diff('quarter', ts, d) FROM e
= 1 | 0 | 0 | 0 | 0
= 2 | 1 | 1 | 0 | 0
= 3 | 1457 | 47 | 3 | -15
= 4 | 0 | 0 | 0 | 0
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, date_diff('hour', ts, TIMESTAMP '2024-02-01'), date_diff('minute', d, ts), date_diff('second', d, ts) FROM e
= 1 | 11 | 825 | 49530
= 2 | -696 | 1440 | 86400
= 3 | -8015 | 2099519 | 125971199
= 4 | 474108 | 727 | 43620
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, date_diff('week', d, DATE '2024-03-04'), date_sub('month', d, DATE '2024-03-30'), date_sub('day', d, ts) FROM e
= 1 | 4 | 1 | 0
= 2 | 0 | 1 | 1
= 3 | 165 | 38 | 1457
= 4 | 2826 | 650 | 0
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, date_diff('day', d, DATE '2024-01-01'), date_diff('second', ts, TIMESTAMP '2024-01-01') FROM far
= 1 | 738885 | 63839664000
= 2 | -2913173 | -251698233599
= 3 | 45232 | 752263200

SELECT id, age(TIMESTAMP '2025-02-28', d::TIMESTAMP), age(ts, TIMESTAMP '2024-03-31 06:00') FROM e
= 1 | 1 year 28 days | -1 mons -30 days -16:14:29.75
= 2 | 11 mons 28 days | -30 days -06:00:00
= 3 | 4 years 1 mon 25 days | 8 mons 30 days 17:59:59
= 4 | 55 years 1 mon 28 days | -54 years -2 mons -30 days -17:53:00
= 5 | NULL | NULL

SELECT id, extract(year FROM age(DATE '2025-02-28', d)), extract(month FROM age(DATE '2025-02-28', d)) FROM e
= 1 | 1 | 0
= 2 | 0 | 11
= 3 | 4 | 1
= 4 | 55 | 1
= 5 | NULL | NULL

SELECT id, tz AT TIME ZONE 'America/New_York', timezone('Asia/Kathmandu', tz), tz AT TIME ZONE 'UTC' FROM z
= 1 | 2024-03-10 03:00:00 | 2024-03-10 12:45:00 | 2024-03-10 07:00:00
= 2 | 2024-11-03 01:30:00 | 2024-11-03 11:15:00 | 2024-11-03 05:30:00
= 3 | 2024-11-03 01:30:00 | 2024-11-03 12:15:00 | 2024-11-03 06:30:00
= 4 | 2024-06-30 22:00:00 | 2024-07-01 07:45:00 | 2024-07-01 02:00:00

SELECT id, wall AT TIME ZONE 'America/New_York', wall AT TIME ZONE 'Europe/Berlin' FROM z
= 1 | 2024-03-10 07:30:00+00 | 2024-03-10 01:30:00+00
= 2 | 2024-11-03 06:30:00+00 | 2024-11-03 00:30:00+00
= 3 | 2024-10-27 06:30:00+00 | 2024-10-27 01:30:00+00
= 4 | 2024-07-01 04:00:00+00 | 2024-06-30 22:00:00+00

SELECT id, tz AT TIME ZONE place, wall AT TIME ZONE place FROM z
= 1 | 2024-03-10 03:00:00 | 2024-03-10 07:30:00+00
= 2 | 2024-11-03 11:00:00 | 2024-11-02 20:00:00+00
= 3 | 2024-11-03 07:30:00 | 2024-10-27 01:30:00+00
= 4 | NULL | NULL

SELECT id, wall AT TIME ZONE 'UTC' AT TIME ZONE 'America/Los_Angeles', (tz AT TIME ZONE 'America/Los_Angeles')::DATE FROM z
= 1 | 2024-03-09 18:30:00 | 2024-03-09
= 2 | 2024-11-02 18:30:00 | 2024-11-02
= 3 | 2024-10-26 19:30:00 | 2024-11-02
= 4 | 2024-06-30 17:00:00 | 2024-06-30

SELECT id, date_trunc('day', tz AT TIME ZONE 'America/New_York') AT TIME ZONE 'America/New_York',
  date_trunc('day', tz, 'America/New_York'), date_trunc('day', tz) FROM z
= 1 | 2024-03-10 05:00:00+00 | 2024-03-10 05:00:00+00 | 2024-03-10 00:00:00+00
= 2 | 2024-11-03 04:00:00+00 | 2024-11-03 04:00:00+00 | 2024-11-03 00:00:00+00
= 3 | 2024-11-03 04:00:00+00 | 2024-11-03 04:00:00+00 | 2024-11-03 00:00:00+00
= 4 | 2024-06-30 04:00:00+00 | 2024-06-30 04:00:00+00 | 2024-07-01 00:00:00+00

SELECT id, extract(hour FROM tz AT TIME ZONE 'Australia/Sydney'), wall AT TIME ZONE 'Asia/Tokyo' < tz, tz - wall FROM z
= 1 | 18 | true | 04:30:00
= 2 | 16 | true | 04:00:00
= 3 | 17 | true | 7 days 04:00:00
= 4 | 12 | true | 02:00:00

SELECT id, tz + INTERVAL '1 day', tz - INTERVAL '1 month', tz AT TIME ZONE 'EST' + INTERVAL '1 hour' FROM z
= 1 | 2024-03-11 07:00:00+00 | 2024-02-10 07:00:00+00 | 2024-03-10 03:00:00
= 2 | 2024-11-04 05:30:00+00 | 2024-10-03 05:30:00+00 | 2024-11-03 01:30:00
= 3 | 2024-11-04 06:30:00+00 | 2024-10-03 06:30:00+00 | 2024-11-03 02:30:00
= 4 | 2024-07-02 02:00:00+00 | 2024-06-01 02:00:00+00 | 2024-06-30 22:00:00

SELECT TIMESTAMPTZ '2150-07-01 12:00+00' AT TIME ZONE 'Europe/London', TIMESTAMP '9999-12-31' AT TIME ZONE 'America/Chicago'
= 2150-07-01 13:00:00 | 9999-12-31 06:00:00+00

SELECT tz AT TIME ZONE 'Mars/Olympus' FROM z
!

SELECT id, to_char(d, 'YYYY-MM'), to_char(d, 'DD/MM/YY'), to_char(d, 'YYYY"-Q"Q'), to_char(d, 'IYYY-IW') FROM e
= 1 | 2024-01 | 31/01/24 | 2024-Q1 | 2024-05
= 2 | 2024-02 | 29/02/24 | 2024-Q1 | 2024-09
= 3 | 2021-01 | 03/01/21 | 2021-Q1 | 2020-53
= 4 | 1969-12 | 31/12/69 | 1969-Q4 | 1970-01
= 5 | NULL | NULL | NULL | NULL

SELECT id, to_char(ts, 'HH24:MI:SS.MS'), to_char(ts, 'HH12:MI AM'), to_char(ts, 'YYYY-MM-DD"T"HH24:MI:SS.US') FROM e
= 1 | 13:45:30.250 | 01:45 PM | 2024-01-31T13:45:30.250000
= 2 | 00:00:00.000 | 12:00 AM | 2024-03-01T00:00:00.000000
= 3 | 23:59:59.000 | 11:59 PM | 2024-12-30T23:59:59.000000
= 4 | 12:07:00.000 | 12:07 PM | 1969-12-31T12:07:00.000000
= 5 | NULL | NULL | NULL

SELECT id, to_char(d, 'Dy, DD Mon'), to_char(d, 'FMDay FMMonth FMDD'), to_char(d, '[Month][DAY]'), to_char(d, 'D DDD WW') FROM e
= 1 | Wed, 31 Jan | Wednesday January 31 | [January  ][WEDNESDAY] | 4 031 05
= 2 | Thu, 29 Feb | Thursday February 29 | [February ][THURSDAY ] | 5 060 09
= 3 | Sun, 03 Jan | Sunday January 3 | [January  ][SUNDAY   ] | 1 003 01
= 4 | Wed, 31 Dec | Wednesday December 31 | [December ][WEDNESDAY] | 4 365 53
= 5 | NULL | NULL | NULL | NULL

SELECT id, to_char(d, 'yyyymmdd')::INT, to_char(ts, 'YYYY-MM-DD HH:MI') FROM far
= 1 | 10101 | 0001-01-01 12:00
= 2 | 99991231 | 9999-12-31 11:59
= 3 | 19000228 | 2000-02-29 06:00

SELECT id, to_char(tz, 'HH24:MI TZ'), to_char(tz AT TIME ZONE place, 'MM-DD HH24:MI') FROM z
= 1 | 07:00 UTC | 03-10 03:00
= 2 | 05:30 UTC | 11-03 11:00
= 3 | 06:30 UTC | 11-03 07:30
= 4 | 02:00 UTC | NULL

-- DuckDB
SELECT id, strftime(d, '%Y%m%d'), strftime(d, '%a %-d %b %y'), strftime(d, '%A %B %j'), strftime(d, '%G-W%V-%u') FROM e
= 1 | 20240131 | Wed 31 Jan 24 | Wednesday January 031 | 2024-W05-3
= 2 | 20240229 | Thu 29 Feb 24 | Thursday February 060 | 2024-W09-4
= 3 | 20210103 | Sun 3 Jan 21 | Sunday January 003 | 2020-W53-7
= 4 | 19691231 | Wed 31 Dec 69 | Wednesday December 365 | 1970-W01-3
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, strftime(ts, '%H:%M:%S.%f'), strftime(ts, '%I:%M %p'), strftime('%U %W %w %%', ts), strftime(ts, '%S.%g') FROM e
= 1 | 13:45:30.250000 | 01:45 PM | 04 05 3 % | 30.250
= 2 | 00:00:00.000000 | 12:00 AM | 08 09 5 % | 00.000
= 3 | 23:59:59.000000 | 11:59 PM | 52 53 1 % | 59.000
= 4 | 12:07:00.000000 | 12:07 PM | 52 52 3 % | 00.000
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, strftime(tz, '%Y-%m-%dT%H:%M:%S%z') FROM z
= 1 | 2024-03-10T07:00:00+00
= 2 | 2024-11-03T05:30:00+00
= 3 | 2024-11-03T06:30:00+00
= 4 | 2024-07-01T02:00:00+00

SELECT to_date('29/02/2024', 'DD/MM/YYYY'), to_date('202403', 'YYYYMM'), to_date('5 mar 69', 'DD Mon YY'), to_date(NULL, 'YYYY')
= 2024-02-29 | 2024-03-01 | 2069-03-05 | NULL

SELECT to_date('2023-02-29', 'YYYY-MM-DD')
!

SELECT to_timestamp('2024-02-29 12:05 AM', 'YYYY-MM-DD HH12:MI AM'), to_timestamp('20240229 235959', 'YYYYMMDD HH24MISS')
= 2024-02-29 00:05:00+00 | 2024-02-29 23:59:59+00

-- DuckDB
SELECT strptime('29/02/2024', '%d/%m/%Y'), strptime('2024-03', '%Y-%m'), strptime('Mar 5 24 12:05 AM', '%b %d %y %I:%M %p')
= 2024-02-29 00:00:00 | 2024-03-01 00:00:00 | 2024-03-05 00:05:00

-- DuckDB
SELECT strptime('2024-02-29 10:00 +0530', '%Y-%m-%d %H:%M %z'), try_strptime('2023-02-29', '%Y-%m-%d'), try_strptime('', '%Y')
= 2024-02-29 04:30:00+00 | NULL | NULL

SELECT strptime('2024-13-01', '%Y-%m-%d')
!

SELECT id, to_timestamp(n * 86400), to_timestamp(1709164800.5 + n), to_timestamp(253402300799) FROM e
= 1 | 1970-01-02 00:00:00+00 | 2024-02-29 00:00:01.5+00 | 9999-12-31 23:59:59+00
= 2 | 1969-12-20 00:00:00+00 | 2024-02-28 23:59:48.5+00 | 9999-12-31 23:59:59+00
= 3 | 1970-01-01 00:00:00+00 | 2024-02-29 00:00:00.5+00 | 9999-12-31 23:59:59+00
= 4 | 1970-02-15 00:00:00+00 | 2024-02-29 00:00:45.5+00 | 9999-12-31 23:59:59+00
= 5 | NULL | NULL | 9999-12-31 23:59:59+00

-- DuckDB
SELECT id, epoch_ms(ts), epoch_us(ts), epoch_ms(n::BIGINT * 1500), make_timestamp(n::BIGINT) FROM e
= 1 | 1706708730250 | 1706708730250000 | 1970-01-01 00:00:01.5 | 1970-01-01 00:00:00.000001
= 2 | 1709251200000 | 1709251200000000 | 1969-12-31 23:59:42 | 1969-12-31 23:59:59.999988
= 3 | 1735603199000 | 1735603199000000 | 1970-01-01 00:00:00 | 1970-01-01 00:00:00
= 4 | -42780000 | -42780000000 | 1970-01-01 00:01:07.5 | 1970-01-01 00:00:00.000045
= 5 | NULL | NULL | NULL | NULL

SELECT id, make_date(2024, id, 29), make_time(id, 30, 1.5), make_timestamp(2024, 2, id, 23, 59, 59.5) FROM e
= 1 | 2024-01-29 | 01:30:01.5 | 2024-02-01 23:59:59.5
= 2 | 2024-02-29 | 02:30:01.5 | 2024-02-02 23:59:59.5
= 3 | 2024-03-29 | 03:30:01.5 | 2024-02-03 23:59:59.5
= 4 | 2024-04-29 | 04:30:01.5 | 2024-02-04 23:59:59.5
= 5 | 2024-05-29 | 05:30:01.5 | 2024-02-05 23:59:59.5

SELECT make_date(2023, id, 29) FROM e
!

-- DuckDB
SELECT id, time_bucket(INTERVAL '15 minutes', ts), time_bucket(INTERVAL '1 week', d), time_bucket(INTERVAL '3 months', d) FROM e
= 1 | 2024-01-31 13:45:00 | 2024-01-29 | 2024-01-01
= 2 | 2024-03-01 00:00:00 | 2024-02-26 | 2024-01-01
= 3 | 2024-12-30 23:45:00 | 2020-12-28 | 2021-01-01
= 4 | 1969-12-31 12:00:00 | 1969-12-29 | 1969-10-01
= 5 | NULL | NULL | NULL

-- DuckDB
SELECT id, time_bucket(INTERVAL '1 day', ts, INTERVAL '6 hours'), time_bucket(INTERVAL '10 days', d, DATE '2024-01-01') FROM e
= 1 | 2024-01-31 06:00:00 | 2024-01-31
= 2 | 2024-02-29 06:00:00 | 2024-02-20
= 3 | 2024-12-30 06:00:00 | 2020-12-27
= 4 | 1969-12-31 06:00:00 | 1969-12-25
= 5 | NULL | NULL

SELECT id, date_bin('15 minutes', ts, TIMESTAMP '2000-01-01 00:05'), date_bin(INTERVAL '7 days', ts, '2024-01-01') FROM e
= 1 | 2024-01-31 13:35:00 | 2024-01-29 00:00:00
= 2 | 2024-02-29 23:50:00 | 2024-02-26 00:00:00
= 3 | 2024-12-30 23:50:00 | 2024-12-30 00:00:00
= 4 | 1969-12-31 12:05:00 | 1969-12-29 00:00:00
= 5 | NULL | NULL

-- Millpond
SELECT id, (d, d + 30) OVERLAPS (DATE '2024-02-01', DATE '2024-02-29'), ts BETWEEN '2024-01-01' AND '2024-01-31' FROM e
!

-- Millpond
SELECT id, d < 'infinity', ts > '-infinity', isfinite(d) FROM far
!

SELECT current_date = now()::DATE, now() = current_timestamp, current_date - 1 < now()
= true | true | true
