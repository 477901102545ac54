# The PostgreSQL server that the tests of the SQL export start.
name: quantbin-postgresql
channels: [conda-forge]
dependencies:
  - postgresql=18
