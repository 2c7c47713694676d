"""The methods that users can choose: each pairs a feature extractor with a classifier."""
