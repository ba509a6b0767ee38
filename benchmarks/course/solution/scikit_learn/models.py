import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def fill_gaps(table):
    # BEGIN SOLUTION
    return table.fillna(table.median())
    # END SOLUTION


def class_means(table):
    # BEGIN SOLUTION
    return table.groupby("label").mean()
    # END SOLUTION


def split(table, seed):
    # BEGIN SOLUTION
    return train_test_split(table, test_size=0.25, random_state=seed)
    # END SOLUTION


def train(table):
    # BEGIN SOLUTION
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return model.fit(table.drop(columns="label"), table["label"])
    # END SOLUTION


def confusion(actual, predicted):
    # BEGIN SOLUTION
    return pd.crosstab(actual, predicted)
    # END SOLUTION
