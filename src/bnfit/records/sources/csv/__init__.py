"""Delimited text, decoded in blocks and cut into chunks of whole records.

A kernel splits and codes a regular chunk in one pass. A chunk with anything odd in it goes through
Python's `csv` module, which can name the line at fault.
"""
