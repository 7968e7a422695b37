SELECT id, CAST(price AS INT) AS whole, price * 1.5 AS gross FROM shop.line
