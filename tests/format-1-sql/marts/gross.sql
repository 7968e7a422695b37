SELECT id, price * 1.1 AS gross FROM shop.line
