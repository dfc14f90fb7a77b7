"""What is fetched, and when: scope, order, revisits, robots.txt and each host's pace."""
