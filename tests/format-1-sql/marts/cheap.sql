SELECT id FROM shop.line WHERE price = 4.11
