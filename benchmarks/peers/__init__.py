"""The same payouts through other job queues: a job for each call, two statements in each job, and none of our code."""
