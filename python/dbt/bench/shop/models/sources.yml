sources:
  - name: raw
    tables: [{name: customers}, {name: products}, {name: orders}, {name: items}, {name: payments}]
