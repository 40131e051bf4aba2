"""All knowledge of scikit-learn's versions, private names and private layouts."""
