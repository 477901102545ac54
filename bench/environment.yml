# The peers that `./dev bench` times. Nothing else needs them.
name: quantbin-peers
channels: [conda-forge]
dependencies:
  - libxgboost=3.4.2=cpu*
  - liblightgbm=4.7.0=cpu*
