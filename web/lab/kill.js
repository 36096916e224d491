// Records the page's workers, so that `killWorkers(name)` can end them without telling the page.
{
  const workers = new Map();
  window.Worker = class extends Worker {
    constructor(url, options) {
      super(url, options);
      workers.set(this, options?.name);
    }

    terminate() {
      workers.delete(this);
      super.terminate();
    }
  };
  window.killWorkers = (wanted) => {
    // A compiled model runs in the agent's worker.
    const target = [...workers.values()].includes(wanted) ? wanted : "tierwise-agent";
    for (const [worker, name] of workers) if (name === target) worker.terminate();
    window.awaitsRecovery = true;
  };
}
