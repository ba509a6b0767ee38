import sys

from bank import Account

till = Account("till")
for line in sys.stdin:
    till.deposit(int(line))
print(till)
