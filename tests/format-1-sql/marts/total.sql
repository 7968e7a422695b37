SELECT sum(gross) AS gross FROM gross
