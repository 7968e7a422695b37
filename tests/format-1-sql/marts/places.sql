SELECT id, row_number() OVER (ORDER BY price) AS place FROM shop.line
