"""A model's counters in the form of Triton's statistics extension."""

import time

from pydantic import BaseModel, Field

from plait_server.statistics import ModelStatistics


class Duration(BaseModel):
    count: int = 0
    ns: int = 0


class Compute(BaseModel):
    compute_input: Duration = Field(description="No time: feeds are read where they lie.")
    compute_infer: Duration
    compute_output: Duration = Field(description="No time: results are sent from where they lie.")


class InferenceStats(Compute):
    success: Duration
    fail: Duration
    queue: Duration
    cache_hit: Duration = Field(description="Always 0: replies are never cached.")
    cache_miss: Duration


class BatchStats(Compute):
    batch_size: int = Field(description="The number of requests that ran together.")


class ModelStats(BaseModel):
    name: str
    version: str
    last_inference: int = Field(description="Milliseconds since the epoch; 0 if there was none.")
    inference_count: int = Field(
        description="Successful requests; their rows, if `max_batch_size` is configured."
    )
    execution_count: int = Field(description="Runs. Requests that ran together count once.")
    inference_stats: InferenceStats
    batch_stats: list[BatchStats]


class StatsReply(BaseModel):
    model_stats: list[ModelStats]


def model_stats(name: str, version: str, statistics: ModelStatistics) -> ModelStats:
    count, executions = statistics.successes, statistics.executions
    last_ns = time.time_ns() - time.perf_counter_ns() + statistics.last_ns
    return ModelStats(
        name=name,
        version=version,
        last_inference=last_ns // 10**6 if count else 0,
        inference_count=statistics.rows,
        execution_count=sum(executions.values()),
        inference_stats=InferenceStats(
            success=Duration(count=count, ns=statistics.request.total_ns),
            fail=Duration(count=statistics.failures.total(), ns=statistics.failure_ns),
            queue=Duration(count=count, ns=statistics.queue.total_ns),
            cache_hit=Duration(),
            cache_miss=Duration(),
            **_compute(count, statistics.run.total_ns),
        ),
        batch_stats=[
            BatchStats(batch_size=size, **_compute(runs, statistics.groups[size].run_ns // size))
            for size, runs in executions.items()
        ],
    )


def _compute(count: int, nanoseconds: int) -> dict[str, Duration]:
    return {
        "compute_input": Duration(count=count),
        "compute_infer": Duration(count=count, ns=nanoseconds),
        "compute_output": Duration(count=count),
    }
