SELECT id, gross FROM marts.gross
