SELECT DISTINCT kind, CAST(price AS INT) AS whole FROM shop.line
