from pricing import total

due = total([1200, 350])
