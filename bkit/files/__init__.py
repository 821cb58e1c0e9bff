"""From a file to cells: archives, text and workbooks, their headers, numbers and dates."""
