CREATE TABLE s AS SELECT id::INT AS id, t::TEXT AS t, n::INT AS n FROM (VALUES
  (1, 'Hello World', 3), (2, '', 0), (3, 'éCole Ñu', -2), (4, '日本語😀', 1), (5, NULL, 2), (6, 'a_b%c', NULL)) v(id, t, n)

CREATE TABLE u AS SELECT id::INT AS id, t::TEXT AS t FROM (VALUES
  (1, 'ann.lee@mail.example'), (2, 'SKU-12-345'), (3, 'a,b,,c'), (4, 'no digits'), (5, NULL)) v(id, t)

CREATE TABLE pad AS SELECT id::INT AS id, t::TEXT AS t
  FROM (VALUES (1, '  a  b '), (2, 'xxaxyx'), (3, '   '), (4, NULL)) v(id, t)

SELECT 'it''s', 'a\b', E'a\'b', $$x'y$$
= it's | a\b | a'b | x'y

SELECT length('a\nb'), length(E'a\nb'), ascii(E'\t'), chr(233)
= 4 | 3 | 9 | é

SELECT id, length(t), char_length(t), octet_length(t), bit_length(t) FROM s
= 1 | 11 | 11 | 11 | 88
= 2 | 0 | 0 | 0 | 0
= 3 | 8 | 8 | 10 | 80
= 4 | 4 | 4 | 13 | 104
= 5 | NULL | NULL | NULL | NULL
= 6 | 5 | 5 | 5 | 40

-- DuckDB
SELECT id, len(t), strlen(t) FROM s
= 1 | 11 | 11
= 2 | 0 | 0
= 3 | 8 | 10
= 4 | 4 | 13
= 5 | NULL | NULL
= 6 | 5 | 5

SELECT upper(t), lower(t), id FROM s
=  |  | 2
= A_B%C | a_b%c | 6
= HELLO WORLD | hello world | 1
= NULL | NULL | 5
= ÉCOLE ÑU | école ñu | 3
= 日本語😀 | 日本語😀 | 4

SELECT initcap(t), id FROM s
=  | 2
= A_B%C | 6
= Hello World | 1
= NULL | 5
= École Ñu | 3
= 日本語😀 | 4

SELECT initcap('o''neil mc-donald 2nd x_y')
= O'Neil Mc-Donald 2nd X_Y

SELECT t || '!', t || n, concat(t, n), id FROM s
= ! | 0 | 0 | 2
= Hello World! | Hello World3 | Hello World3 | 1
= NULL | NULL | 2 | 5
= a_b%c! | NULL | a_b%c | 6
= éCole Ñu! | éCole Ñu-2 | éCole Ñu-2 | 3
= 日本語😀! | 日本語😀1 | 日本語😀1 | 4

SELECT id, concat_ws('-', t, n, 'z'), concat_ws(NULL, t, 'z'), '[' || concat(NULL, NULL) || ']' FROM s
= 1 | Hello World-3-z | NULL | []
= 2 | -0-z | NULL | []
= 3 | éCole Ñu--2-z | NULL | []
= 4 | 日本語😀-1-z | NULL | []
= 5 | 2-z | NULL | []
= 6 | a_b%c-z | NULL | []

SELECT 'v' || 1.50, 'b' || true, 'd' || DATE '2024-02-29', 't' || TIMESTAMP '2024-02-29 01:02:03'
= v1.50 | btrue | d2024-02-29 | t2024-02-29 01:02:03

SELECT concat(1.50, ':', 2::FLOAT8, ':', TIMESTAMPTZ '2024-01-01 00:00:00+01'), concat(true, false)
= 1.50:2:2023-12-31 23:00:00+00 | tf

SELECT id, 'n' || n + 1, 'a' || 'b' = 'ab', t || 'x' LIKE '%dx' FROM s
= 1 | n4 | true | true
= 2 | n1 | true | false
= 3 | n-1 | true | false
= 4 | n2 | true | false
= 5 | n3 | true | NULL
= 6 | NULL | true | false

-- DuckDB
SELECT id || n, id FROM s
= 13 | 1
= 20 | 2
= 3-2 | 3
= 41 | 4
= 52 | 5
= NULL | 6

SELECT substring(t, 2, 3), substr(t, 3), substring(t FROM 2 FOR 1), substring(t FOR 2), id FROM s
=  |  |  |  | 2
= Col | ole Ñu | C | éC | 3
= NULL | NULL | NULL | NULL | 5
= _b% | b%c | _ | a_ | 6
= ell | llo World | e | He | 1
= 本語😀 | 語😀 | 本 | 日本 | 4

SELECT substr(t, 0, 3), substr(t, -2, 5), substr(t, n), substr(t, 99), id FROM s
=  |  |  |  | 2
= He | He | llo World |  | 1
= NULL | NULL | NULL | NULL | 5
= a_ | a_ | NULL |  | 6
= éC | éC | éCole Ñu |  | 3
= 日本 | 日本 | 日本語😀 |  | 4

SELECT substr(t, 1, n) FROM s
!

SELECT '[' || left(t, n) || ']', '[' || right(t, n) || ']', left(t, 99), id FROM s
= NULL | NULL | NULL | 5
= NULL | NULL | a_b%c | 6
= [Hel] | [rld] | Hello World | 1
= [] | [] |  | 2
= [éCole ] | [ole Ñu] | éCole Ñu | 3
= [日] | [😀] | 日本語😀 | 4

-- DuckDB
SELECT t[1], t[2:3], t[4:4], id FROM s
=  |  |  | 2
= H | el | l | 1
= NULL | NULL | NULL | 5
= a | _b | % | 6
= é | Co | l | 3
= 日 | 本語 | 😀 | 4

SELECT id, position('o' IN t), strpos(t, '語'), strpos(t, '') FROM s
= 1 | 5 | 0 | 1
= 2 | 0 | 0 | 1
= 3 | 3 | 0 | 1
= 4 | 0 | 3 | 1
= 5 | NULL | NULL | NULL
= 6 | 0 | 0 | 1

-- DuckDB
SELECT id, instr(t, 'l'), contains(t, 'o'), ends_with(t, 'c') FROM s
= 1 | 3 | true | false
= 2 | 0 | false | false
= 3 | 4 | true | false
= 4 | 0 | false | false
= 5 | NULL | NULL | NULL
= 6 | 0 | false | true

SELECT id, starts_with(t, 'a_'), starts_with(t, ''), starts_with(t, '%'), t ^@ 'He' FROM s
= 1 | false | true | false | true
= 2 | false | true | false | false
= 3 | false | true | false | false
= 4 | false | true | false | false
= 5 | NULL | NULL | NULL | NULL
= 6 | true | true | false | false

SELECT id, '[' || trim(t) || ']', '[' || ltrim(t) || ']', '[' || rtrim(t) || ']' FROM pad
= 1 | [a  b] | [a  b ] | [  a  b]
= 2 | [xxaxyx] | [xxaxyx] | [xxaxyx]
= 3 | [] | [] | []
= 4 | NULL | NULL | NULL

SELECT id, '[' || trim(BOTH 'xy' FROM t) || ']', '[' || trim(LEADING 'x' FROM t) || ']',
  '[' || trim(TRAILING FROM t) || ']' FROM pad
= 1 | [  a  b ] | [  a  b ] | [  a  b]
= 2 | [a] | [axyx] | [xxaxyx]
= 3 | [   ] | [   ] | []
= 4 | NULL | NULL | NULL

SELECT id, '[' || btrim(t, 'x ') || ']', '[' || rtrim(t, 'yx') || ']', nullif(trim(t), '') FROM pad
= 1 | [a  b] | [  a  b ] | a  b
= 2 | [axy] | [xxa] | xxaxyx
= 3 | [] | [   ] | NULL
= 4 | NULL | NULL | NULL

-- trim takes spaces only.
SELECT length(trim(E'\t a \n'))
= 5

SELECT id, lpad(t, 7, '*'), rpad(t, 7, 'ab'), '[' || lpad(t, 5) || ']' FROM s
= 1 | Hello W | Hello W | [Hello]
= 2 | ******* | abababa | [     ]
= 3 | éCole Ñ | éCole Ñ | [éCole]
= 4 | ***日本語😀 | 日本語😀aba | [ 日本語😀]
= 5 | NULL | NULL | NULL
= 6 | **a_b%c | a_b%cab | [a_b%c]

SELECT lpad(t, n, '0'), lpad(id::TEXT, 3, '0'), id FROM s
=  | 002 | 2
=  | 003 | 3
= Hel | 001 | 1
= NULL | 005 | 5
= NULL | 006 | 6
= 日 | 004 | 4

SELECT lpad('ab', 5, ''), rpad('ab', 1, '')
= ab | a

SELECT replace(t, 'l', 'LL'), replace(t, '', 'x'), replace(t, 'o', NULL), translate(t, 'loé', '1_'), id FROM s
=  |  | NULL |  | 2
= HeLLLLo WorLLd | Hello World | NULL | He11_ W_r1d | 1
= NULL | NULL | NULL | NULL | 5
= a_b%c | a_b%c | NULL | a_b%c | 6
= éCoLLe Ñu | éCole Ñu | NULL | C_1e Ñu | 3
= 日本語😀 | 日本語😀 | NULL | 日本語😀 | 4

SELECT reverse(t), repeat(t, n), id FROM s
=  |  | 2
= NULL | NULL | 5
= c%b_a | NULL | 6
= dlroW olleH | Hello WorldHello WorldHello World | 1
= uÑ eloCé |  | 3
= 😀語本日 | 日本語😀 | 4

SELECT overlay(t PLACING '**' FROM 2 FOR 3), overlay(t PLACING '#' FROM 1), id FROM s
= ** | # | 2
= H**o World | #ello World | 1
= NULL | NULL | 5
= a**c | #_b%c | 6
= é**e Ñu | #Cole Ñu | 3
= 日** | #本語😀 | 4

SELECT split_part(t, ',', 3), split_part(t, '@', 2), split_part(t, '-', -1), split_part(t, '', 1), id FROM u
=  |  | 345 | SKU-12-345 | 2
=  |  | a,b,,c | a,b,,c | 3
=  |  | no digits | no digits | 4
=  | mail.example | ann.lee@mail.example | ann.lee@mail.example | 1
= NULL | NULL | NULL | NULL | 5

SELECT split_part(t, ',', 0) FROM u
!

SELECT id, ascii(t), md5(t) FROM s
= 1 | 72 | b10a8db164e0754105b7a99be72e3fe5
= 2 | 0 | d41d8cd98f00b204e9800998ecf8427e
= 3 | 233 | cd9800fb6585b19d96003054b0418071
= 4 | 26085 | ac48e57780120a9761076648ffb8049c
= 5 | NULL | NULL
= 6 | 97 | ec48e7b6f16585b74dea9cdea3c036bc

SELECT id, md5(coalesce(t, '_null_') || '-' || coalesce(n::TEXT, '_null_')) FROM s
= 1 | d4131020a6420bda6942f2c5ea2f03e6
= 2 | f35e6e6dab145b6a7bb05238e3494a6b
= 3 | 65578fc3238fb40f369b37a22f6fe629
= 4 | c5c54e464d15719b705d5c14fc977cd9
= 5 | 56fed5a40353ee5bdd13945ad1ab6763
= 6 | c3058babb3857aa70b243d68441c78bd

-- DuckDB
SELECT id, sha256(t) FROM u WHERE id IN (2, 5)
= 2 | f893ca0663036ac5979dd33522a503d1fd8193f9041369a06bd4014732ccafb2
= 5 | NULL

SELECT id, encode(sha256(t::BYTEA), 'hex'), encode(t::BYTEA, 'base64') FROM u WHERE id IN (2, 5)
= 2 | f893ca0663036ac5979dd33522a503d1fd8193f9041369a06bd4014732ccafb2 | U0tVLTEyLTM0NQ==
= 5 | NULL | NULL

SELECT to_hex(255), to_hex(4294967296), to_hex(0)
= ff | 100000000 | 0

SELECT id, format('%s has %s%%', t, id), format('%2$s/%1$s', id, 'x') FROM u WHERE id IN (2, 3)
= 2 | SKU-12-345 has 2% | x/2
= 3 | a,b,,c has 3% | x/3

-- DuckDB
SELECT id, printf('%03d:%s:%.2f', id, t, id * 1.5::DOUBLE) FROM u
= 1 | 001:ann.lee@mail.example:1.50
= 2 | 002:SKU-12-345:3.00
= 3 | 003:a,b,,c:4.50
= 4 | 004:no digits:6.00
= 5 | NULL

-- DuckDB
SELECT id, levenshtein(t, 'Hallo Word') FROM s WHERE id IN (1, 2, 5)
= 1 | 2
= 2 | 10
= 5 | NULL

SELECT to_char(1234.5, 'FM9,999.00'), to_char(7, 'FM000'), '[' || to_char(-12.345, '999.99') || ']'
= 1,234.50 | 007 | [ -12.35]

SELECT t, id FROM s ORDER BY t
>  | 2
> Hello World | 1
> a_b%c | 6
> éCole Ñu | 3
> 日本語😀 | 4
> NULL | 5

SELECT id, t < 'a', t = '', t BETWEEN 'A' AND 'z', 'a' = 'a ' FROM s
= 1 | true | false | true | false
= 2 | true | true | false | false
= 3 | false | false | false | false
= 4 | false | false | false | false
= 5 | NULL | NULL | NULL | false
= 6 | false | false | true | false

SELECT id, t LIKE 'H%', t LIKE '____', t LIKE '%', t NOT LIKE '%o%' FROM s
= 1 | true | false | true | false
= 2 | false | false | true | true
= 3 | false | false | true | false
= 4 | false | true | true | true
= 5 | NULL | NULL | NULL | NULL
= 6 | false | false | true | true

SELECT id, t ILIKE 'hello%', t ILIKE 'ÉCOLE%', t NOT ILIKE '%WORLD', t LIKE '' FROM s
= 1 | true | false | false | false
= 2 | false | false | true | true
= 3 | false | true | true | false
= 4 | false | false | true | false
= 5 | NULL | NULL | NULL | NULL
= 6 | false | false | true | false

-- A backslash is LIKE's escape unless another is named.
SELECT id, t LIKE '%\_%', t LIKE '%\%_', t LIKE 'Hello\ World' FROM s
= 1 | false | false | true
= 2 | false | false | false
= 3 | false | false | false
= 4 | false | false | false
= 5 | NULL | NULL | NULL
= 6 | true | true | false

SELECT id, t LIKE '%!_%' ESCAPE '!', t ILIKE 'A#_B#%C' ESCAPE '#', t LIKE 'a\_b%' ESCAPE '' FROM s
= 1 | false | false | false
= 2 | false | false | false
= 3 | false | false | false
= 4 | false | false | false
= 5 | NULL | NULL | NULL
= 6 | true | true | false

SELECT id, 'axbyyc' LIKE t, t LIKE t, t LIKE NULL, t LIKE '%' || 'o' || '%' FROM s
= 1 | false | true | NULL | true
= 2 | false | true | NULL | false
= 3 | false | true | NULL | true
= 4 | false | true | NULL | false
= 5 | NULL | NULL | NULL | NULL
= 6 | true | true | NULL | false

SELECT id, t LIKE '%.%', t LIKE '[a-z]%', t ~~ 'S%', t !~~* 's%' FROM u
= 1 | true | false | false | true
= 2 | false | false | true | false
= 3 | false | false | false | true
= 4 | false | false | false | true
= 5 | NULL | NULL | NULL | NULL

SELECT E'a\nb' LIKE 'a_b', E'a\nb' LIKE 'a%', E'a\nb' ~ 'a.b', E'a\nb' ~ '^b'
= true | true | true | false

SELECT id, t LIKE ANY (ARRAY['H%', '%c']), t ILIKE ANY (ARRAY['%WORLD', NULL]), t NOT LIKE ALL (ARRAY['H%', '%c']) FROM s
= 1 | true | true | false
= 2 | false | NULL | true
= 3 | false | NULL | true
= 4 | false | NULL | true
= 5 | NULL | NULL | NULL
= 6 | true | NULL | false

SELECT id, t SIMILAR TO '%(mail|SKU)%', t SIMILAR TO '[A-Z]{3}-[0-9]+-___', t NOT SIMILAR TO 'a%' FROM u
= 1 | true | false | false
= 2 | true | true | true
= 3 | false | false | false
= 4 | false | false | true
= 5 | NULL | NULL | NULL

SELECT id, t SIMILAR TO 'a.*', t SIMILAR TO 'SKU', t SIMILAR TO 'no|a,b%', t SIMILAR TO 'ann.lee%' FROM u
= 1 | false | false | false | true
= 2 | false | false | false | false
= 3 | false | false | true | false
= 4 | false | false | false | false
= 5 | NULL | NULL | NULL | NULL

SELECT id, t SIMILAR TO '%\_%', t SIMILAR TO '%#%_' ESCAPE '#', t SIMILAR TO '_{4}' FROM s
= 1 | false | false | false
= 2 | false | false | false
= 3 | false | false | false
= 4 | false | false | true
= 5 | NULL | NULL | NULL
= 6 | true | true | false

-- ~ looks for the pattern anywhere in the text.
SELECT id, t ~ '[0-9]', t ~* 'sku', t !~ '^a', t !~* 'DIGITS$' FROM u
= 1 | false | false | false | true
= 2 | true | true | true | true
= 3 | false | false | false | true
= 4 | false | false | true | false
= 5 | NULL | NULL | NULL | NULL

SELECT id, t ~ '^\w+\.\w+@', t ~ '\d{3}', t ~ '[[:space:]]', t ~ '(?i)^sku' FROM u
= 1 | true | false | false | false
= 2 | false | true | false | true
= 3 | false | false | false | false
= 4 | false | false | true | false
= 5 | NULL | NULL | NULL | NULL

SELECT id, t ~ '^\w+ \w+$', t ~ '^.{4}$', t ~* '^É', t ~ '' FROM s
= 1 | true | false | false | true
= 2 | false | false | false | true
= 3 | true | false | true | true
= 4 | false | true | false | true
= 5 | NULL | NULL | NULL | NULL
= 6 | false | false | false | true

SELECT id, t ~ '\yno\y', t ~ '\mlee\M' FROM u
= 1 | false | true
= 2 | false | false
= 3 | false | false
= 4 | true | false
= 5 | NULL | NULL

SELECT t ~ '(' FROM u
!

SELECT id, regexp_like(t, '\d+'), regexp_like(t, 'sku', 'i'), regexp_count(t, '[0-9]+'), regexp_instr(t, '[0-9]') FROM u
= 1 | false | false | 0 | 0
= 2 | true | true | 2 | 5
= 3 | false | false | 0 | 0
= 4 | false | false | 0 | 0
= 5 | NULL | NULL | NULL | NULL

-- DuckDB
SELECT id, regexp_matches(t, '\d+') AND id > 0, regexp_full_match(t, '[a-z ]+'), regexp_full_match(t, 'SKU') FROM u
= 1 | false | false | false
= 2 | true | false | false
= 3 | false | false | false
= 4 | false | true | false
= 5 | NULL | NULL | NULL

SELECT regexp_replace(t, '[0-9]', '#'), regexp_replace(t, '[^0-9]', '', 'g'), regexp_replace(t, 's', '_', 'gi'), id FROM u
= NULL | NULL | NULL | 5
= SKU-#2-345 | 12345 | _KU-12-345 | 2
= a,b,,c |  | a,b,,c | 3
= ann.lee@mail.example |  | ann.lee@mail.example | 1
= no digits |  | no digit_ | 4

SELECT id, regexp_replace(t, '(\d+)-(\d+)', '\2-\1'), regexp_replace(t, '^(\w)', '\1x'), regexp_replace(t, '\d+', '$1') FROM u
= 1 | ann.lee@mail.example | axnn.lee@mail.example | ann.lee@mail.example
= 2 | SKU-345-12 | SxKU-12-345 | SKU-$1-345
= 3 | a,b,,c | ax,b,,c | a,b,,c
= 4 | no digits | nxo digits | no digits
= 5 | NULL | NULL | NULL

SELECT id, regexp_replace(t, '\d+', '<\&>', 'g'), regexp_replace(t, ',', NULL), regexp_replace(t, '^.*?-', '') FROM u
= 1 | ann.lee@mail.example | NULL | ann.lee@mail.example
= 2 | SKU-<12>-<345> | NULL | 12-345
= 3 | a,b,,c | NULL | a,b,,c
= 4 | no digits | NULL | no digits
= 5 | NULL | NULL | NULL

SELECT id, '[' || regexp_replace(t, '\s+', ' ', 'g') || ']', '[' || regexp_replace(t, '^\s+|\s+$', '', 'g') || ']' FROM pad
= 1 | [ a b ] | [a  b]
= 2 | [xxaxyx] | [xxaxyx]
= 3 | [ ] | []
= 4 | NULL | NULL

-- DuckDB
SELECT regexp_extract(t, '\d+'), regexp_extract(t, '(\d+)-(\d+)', 2), regexp_extract(t, '@(.*)$', 1), id FROM u
=  |  |  | 3
=  |  |  | 4
=  |  | mail.example | 1
= 12 | 345 |  | 2
= NULL | NULL | NULL | 5

-- DuckDB
SELECT regexp_extract(t, '(sku)', 1, 'i'), len(regexp_extract_all(t, '\d+')), regexp_extract_all(t, '[a-z]+')[2], id FROM u
=  | 0 | b | 3
=  | 0 | digits | 4
=  | 0 | lee | 1
= NULL | NULL | NULL | 5
= SKU | 2 | NULL | 2

SELECT id, substring(t FROM '[0-9]+'), substring(t FROM '@(.*)$'), substring(t, '-(\d)') FROM u
= 1 | NULL | mail.example | NULL
= 2 | 12 | NULL | 1
= 3 | NULL | NULL | NULL
= 4 | NULL | NULL | NULL
= 5 | NULL | NULL | NULL

SELECT id, regexp_substr(t, '\d+'), regexp_substr(t, '\d+', 1, 2) FROM u
= 1 | NULL | NULL
= 2 | 12 | 345
= 3 | NULL | NULL
= 4 | NULL | NULL
= 5 | NULL | NULL

SELECT id, (regexp_match(t, '(\d+)-(\d+)'))[2], (regexp_match(t, '[a-z]+'))[1], regexp_match(t, 'zz') IS NULL FROM u
= 1 | NULL | ann | true
= 2 | 345 | NULL | true
= 3 | NULL | a | true
= 4 | NULL | no | true
= 5 | NULL | NULL | true

SELECT id, array_to_string(regexp_split_to_array(t, '[-,.@]'), '/'), (string_to_array(t, ','))[2] FROM u
= 1 | ann/lee/mail/example | NULL
= 2 | SKU/12/345 | NULL
= 3 | a/b//c | b
= 4 | no digits | NULL
= 5 | NULL | NULL

SELECT id, regexp_split_to_table(t, '[- ]') FROM u
= 1 | ann.lee@mail.example
= 2 | 12
= 2 | 345
= 2 | SKU
= 3 | a,b,,c
= 4 | digits
= 4 | no

-- DuckDB
SELECT id, string_split(t, ',')[-1], len(string_split(t, ',')), str_split(t, '-')[2] FROM u
= 1 | ann.lee@mail.example | 1 | NULL
= 2 | SKU-12-345 | 1 | 12
= 3 | c | 4 | NULL
= 4 | no digits | 1 | NULL
= 5 | NULL | NULL | NULL
