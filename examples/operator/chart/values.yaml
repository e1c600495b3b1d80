# The operator's version. It is also the API version in which Widgets are stored.
operator: "1"
