// What the server says of its runs, by workflow and node, so that it outlives a tab switch.

/**
 * @typedef {import("./ranking.js").Result} Result
 * @typedef {{text: string, passing?: boolean, failed?: boolean}} Status
 * @typedef {object} Arrival  The latest for one panel.
 * @property {Result | null} result  Null until a search's first takes are judged.
 * @property {boolean} isSearching
 * @property {[number, number][]} pace  The time and the share spent, at the first arrival and the latest.
 * @property {boolean} [isSeen]
 *
 * @typedef {{search: string, matches: string}} View  What a panel showed, and which searches were then its graph's.
 */

export class Runs {
  /** @type {Map<string, {arrivals: Map<string, Arrival>, statuses: Map<string, Status>, views: Map<string, View>}>} */
  workflows = new Map();
  /** The latest job, and the id of its workflow. */
  job = { id: "", workflow: Promise.resolve("") };
  handled = Promise.resolve();

  /** @param {string} workflow */
  of(workflow) {
    const known = this.workflows.get(workflow) ?? { arrivals: new Map(), statuses: new Map(), views: new Map() };
    this.workflows.set(workflow, known);
    return known;
  }

  /** @param {any} api */
  listen(api) {
    /** @param {string} type @param {(detail: any, workflow: ReturnType<Runs["of"]>) => void} handle */
    const on = (type, handle) =>
      api.addEventListener(type, (/** @type {CustomEvent} */ { detail }) => {
        // A run may go on while another workflow is open, so ask whose it is.
        if (detail?.prompt_id && detail.prompt_id !== this.job.id) {
          const asked = api.fetchApi(`/jobs/${detail.prompt_id}`).then(async (/** @type {Response} */ response) => (await response.json()).workflow_id);
          this.job = { id: detail.prompt_id, workflow: asked };
        }
        const { workflow } = this.job;
        this.handled = this.handled.then(async () => handle(detail, this.of(await workflow))).catch(console.error);
      });

    on("execution_start", (_, { statuses }) => statuses.clear());
    on("score.status", ({ node, text, passing }, { statuses }) => statuses.set(node, { text, passing }));
    on("executing", (_, { statuses }) => dropPassing(statuses));
    on("score.takes", ({ panels, result }, { arrivals }) => {
      for (const panel of panels) {
        /** @type {[number, number][]} */
        const pace = result ? [...(arrivals.get(panel)?.pace.slice(0, 1) ?? []), [performance.now(), result.spent]] : [];
        arrivals.set(panel, { result, isSearching: true, pace });
      }
    });
    on("executed", ({ output, display_node, node }, { arrivals }) => {
      if (output?.score_takes) arrivals.set(display_node ?? node, { result: output.score_takes[0], isSearching: false, pace: [] });
    });
    on("execution_error", ({ node_id, exception_type, exception_message }, { statuses }) => {
      if (exception_type?.endsWith("ScoreError")) statuses.set(node_id, { text: exception_message.trim(), failed: true });
    });
    for (const ending of ["execution_success", "execution_error", "execution_interrupted", "reconnecting"]) {
      on(ending, (_, { arrivals, statuses }) => {
        dropPassing(statuses);
        for (const arrival of arrivals.values()) arrival.isSearching = false;
      });
    }
  }
}

/** @param {Map<string, Status>} statuses */
function dropPassing(statuses) {
  for (const [node, status] of statuses) if (status.passing) statuses.delete(node);
}
