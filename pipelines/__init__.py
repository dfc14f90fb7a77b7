"""Scrapy item pipelines, in order: extract, index, commit."""
