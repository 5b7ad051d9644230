"""The test year of each benchmark station. Pretraining excludes that year and all later ones."""

TEST_YEARS = {"ny-ithaca": 2023, "tx-edinburg": 2019, "az-tucson": 2024, "de-schwingbach": 2016}
