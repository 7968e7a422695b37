"""Times `dbt run` of the project in shop/ on Millpond and on DuckDB, and checks that their tables are equal.

It needs dbt-millpond, a release build of millpond, and dbt-duckdb. Give it a folder that does not exist yet.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa

import millpond

PROJECT = Path(__file__).parent / "shop"
ORDERS, NEW_ORDERS, CUSTOMERS, PRODUCTS = 1_000_000, 1_000, 100_000, 1_000

DIMENSIONS = {
    "customers": f"""
        SELECT n AS id, 'Customer ' || n AS name, 'C' || n || '@Example.com' AS email, 'country ' || pick(n, 1, 40) AS country,
            DATE '2021-01-01' + pick(n, 2, 730)::INT AS signed_up
        FROM range({CUSTOMERS}) t(n)""",
    "products": f"""
        SELECT n AS id, 'Product ' || n AS name, 'category ' || pick(n, 3, 20) AS category,
            ((100 + pick(n, 4, 2000)) * 0.01)::DECIMAL(9, 2) AS cost
        FROM range({PRODUCTS}) t(n)""",
}
# An order every 90 seconds, by any customer. It has one to four items, and all but one in 50 are paid.
FACTS = {
    "orders": f"""
        SELECT n AS id, pick(n, 5, {CUSTOMERS}) AS customer_id, TIMESTAMP '2023-01-01' + n * INTERVAL 90 SECOND AS ordered_at,
            CASE pick(n, 6, 30) WHEN 0 THEN 'cancelled' WHEN 1 THEN 'returned' ELSE 'shipped' END AS status
        FROM wanted ORDER BY id""",
    "items": f"""
        SELECT n * 4 + k AS id, n AS order_id, pick(id, 7, {PRODUCTS}) AS product_id, 1 + pick(id, 8, 5) AS quantity,
            ((2500 + pick(product_id, 9, 3000)) * 0.01)::DECIMAL(9, 2) AS price
        FROM wanted, range(4) r(k) WHERE k <= pick(n, 10, 4) ORDER BY id""",
    "payments": """
        SELECT order_id AS id, order_id, ['card', 'card', 'transfer', 'voucher'][1 + pick(order_id, 11, 4)] AS method,
            sum(quantity * price)::DECIMAL(12, 2) AS amount
        FROM items WHERE pick(order_id, 12, 50) > 0 GROUP BY order_id ORDER BY id""",
}


def load(folder: Path, queries: dict[str, str], orders: range) -> None:
    """Adds the same rows to both databases."""
    with duckdb.connect(folder / "shop.duckdb") as duck, millpond.open(folder / "lake") as lake:
        duck.execute("CREATE TEMP MACRO pick(n, salt, among) AS (hash(n::VARCHAR || '/' || salt) % among)::BIGINT")
        duck.execute(
            f"CREATE SCHEMA IF NOT EXISTS raw; CREATE TEMP VIEW wanted AS FROM range({orders.start}, {orders.stop}) t(n)"
        )
        for name, sql in queries.items():
            duck.execute(f"CREATE TEMP TABLE {name} AS {sql}")
            duck.execute(f"CREATE TABLE IF NOT EXISTS raw.{name} AS FROM {name} LIMIT 0; INSERT INTO raw.{name} FROM {name}")
            lake.upsert(f"raw.{name}", duck.table(name), pk="id")


def run(folder: Path, target: str) -> tuple[float, float, Counter[str]]:
    """The seconds of all statements as dbt logs them, the seconds of the whole command, and how each model went."""
    logs, started = folder / target / "logs", time.perf_counter()
    (logs / "dbt.log").unlink(missing_ok=True)
    places = {"project-dir": PROJECT, "profiles-dir": folder, "log-path": logs, "target-path": folder / target, "target": target}
    flags = [f"--{name}={value}" for name, value in places.items()]
    subprocess.run([Path(sys.executable).with_name("dbt"), "run", "--quiet", "--log-format-file=json", *flags], check=True)
    whole = time.perf_counter() - started
    events = map(json.loads, (logs / "dbt.log").read_text().splitlines())
    inside = sum(event["data"].get("elapsed", 0) for event in events if event["info"]["name"] == "SQLQueryStatus")
    results = json.loads((folder / target / "run_results.json").read_text())["results"]
    return inside, whole, Counter(own["message"].split(" +")[0] for own in results)


def check_equal(folder: Path) -> None:
    with duckdb.connect(folder / "shop.duckdb") as duck, millpond.open(folder / "lake") as lake:
        for model in PROJECT.glob("models/*/*.sql"):
            ours: pa.Table = lake.query(f"FROM main.{model.stem}").to_arrow()
            duck.register("ours", ours)
            both = (
                f"(FROM ours EXCEPT ALL FROM main.{model.stem}) UNION ALL (FROM main.{model.stem} EXCEPT ALL FROM ours) LIMIT 3"
            )
            if differing := duck.sql(both).fetchall():
                sys.exit(f"{model.stem} differs: {differing}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True)
    # With one thread, the statements' times do not overlap. Both engines use every core for each statement.
    outputs = {
        "millpond": {"type": "millpond", "root": str(folder / "lake"), "threads": 1},
        "duckdb": {"type": "duckdb", "path": str(folder / "shop.duckdb"), "threads": 1},
    }
    (folder / "profiles.yml").write_text(json.dumps({"shop": {"outputs": outputs}}))
    load(folder, DIMENSIONS | FACTS, range(ORDERS))
    times: dict[str, list[float]] = {target: [] for target in outputs}
    for at in range(arguments.rounds + 1):
        if at:
            load(folder, FACTS, range(ORDERS + (at - 1) * NEW_ORDERS, ORDERS + at * NEW_ORDERS))
        for target in outputs:
            inside, whole, how = run(folder, target)
            times[target] += [inside] if at else []
            print(f"round {at}, {target}: {inside:.2f} s in the database, {whole:.1f} s in all; {dict(how)}")
    check_equal(folder)
    print(
        "the tables are equal; medians in the database:",
        {target: round(statistics.median(own), 2) for target, own in times.items()},
    )


if __name__ == "__main__":
    main()
