from grid.sheet import Sheet

sheet = Sheet()
sheet.set("A1", 10)
sheet.set("B1", "=A1*2")
sheet.set("C1", "=B1+1")
print(sheet.get("B1"), sheet.get("C1"))
sheet.set("A1", 50)
print(sheet.get("B1"), sheet.get("C1"), "(should be 100 101)")
