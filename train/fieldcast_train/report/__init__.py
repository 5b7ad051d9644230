"""The HTML report page, and the charts and scores that several tasks share."""
