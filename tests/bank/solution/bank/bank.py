import time

FEE = 1


class Overdrawn(ValueError):
    def __init__(self, missing):
        super().__init__(f"{missing} short")
        self.missing = missing


class Account:
    def __init__(self, name, balance=0):
        self.name, self.balance, self._history = name, balance, []

    def __len__(self):
        return len(self._history)

    def __str__(self):
        return f"{self.name}: {self.balance}"

    def deposit(self, amount):
        self.balance += amount
        self._history.append(amount)

    def withdraw(self, amount):
        if amount + FEE > self.balance:
            raise Overdrawn(amount + FEE - self.balance)
        self.deposit(-amount - FEE)

    def transfer(self, other, amount):
        self.withdraw(amount)
        other.deposit(amount)

    def history(self):
        return list(self._history)

    def save(self, path):
        with open(path, "w") as file:
            file.write(str(self))


def greet():
    print("Opening", input("Account? "))
    return time.time()
