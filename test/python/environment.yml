# The PostgreSQL server that the tests of the SQL export start, and the Java that Spark runs on.
name: quantbin-servers
channels: [conda-forge]
dependencies:
  - openjdk=21
  - postgresql=18
