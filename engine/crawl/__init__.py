"""The parts that join the frontier to Scrapy."""
