// The routes of nodes/routes.py.

/**
 * @typedef {import("./ranking.js").Result} Result
 * @typedef {import("./ear.js").Thumbs} Thumbs
 * @typedef {{format: string} & Record<string, string | number | boolean>} ExportSettings  The widgets of Export Takes.
 * @typedef {{takes: string[], alphas: Record<string, number>, thumbs: Thumbs, settings: ExportSettings}} Order
 *
 * @typedef {object} PastSearch
 * @property {string} key
 * @property {number} time  In seconds since 1970.
 * @property {string} prompt
 * @property {string} model
 * @property {string} method
 * @property {number | null} seed
 * @property {boolean} finished
 * @property {number} kept
 * @property {Record<string, string>} picks  Labels, by take id.
 */

export class Server {
  /** @param {any} api */
  constructor(api) {
    this.api = api;
  }

  /** @param {string} path @param {object} values */
  route(path, values) {
    return `/score/${path}?${new URLSearchParams({ with: JSON.stringify(values), ...(this.api.user && { user: this.api.user }) })}`;
  }

  /** @param {string} route @param {object} [body] @returns {Promise<Response>} */
  async send(route, body) {
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    // Saving many long takes may outlast the minute that newer frontends wait.
    const response = await this.api.fetchApi(route, { ...options, timeoutMs: null }).catch(() => null);
    if (!response) throw new Error("ComfyUI cannot be reached.");
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  /** @param {string} path @param {object} [values] */
  async get(path, values = {}) {
    return (await this.send(this.route(path, values))).json();
  }

  /** @param {string} path @param {object} values */
  async post(path, values) {
    return (await this.send(`/score/${path}`, values)).json();
  }

  /** The latest first. @returns {Promise<PastSearch[]>} */
  searches() {
    return this.get("searches");
  }

  /** The keys of the searches that this graph has sent to a panel. @param {object} graph @param {string} panel @returns {Promise<string[]>} */
  match(graph, panel) {
    return this.post("match", { graph, panel });
  }

  /** @param {string} search @returns {Promise<Result>} */
  result(search) {
    return this.get(`searches/${search}`);
  }

  /** @param {string} search @returns {Promise<string[]>} */
  stars(search) {
    return this.get(`searches/${search}/stars`);
  }

  /** @param {string} search @param {string} take @param {boolean} starred @returns {Promise<string[]>} */
  star(search, take, starred) {
    return this.post(`searches/${search}/stars`, { takes: [take], starred });
  }

  /** @param {string} search @param {Thumbs} thumbs @returns {Promise<import("./ear.js").Scores>} */
  ear(search, thumbs) {
    return this.post(`searches/${search}/ear`, { thumbs });
  }

  /** @param {string} search @param {{takes: string[], count: number, alphas: Record<string, number>, thumbs: Thumbs}} values @returns {Promise<string[]>} */
  variations(search, values) {
    return this.get(`searches/${search}/variations`, values);
  }

  /** @param {string} search @param {Order} order @returns {Promise<{told: string}>} */
  export(search, order) {
    return this.post(`searches/${search}/export`, order);
  }

  /** @param {string} search @param {string} take @param {boolean} original @returns {string} */
  audioUrl(search, take, original) {
    return this.api.apiURL(this.route(`searches/${search}/audio`, { takes: [take], original }));
  }

  /** @param {string} search @param {Order} order */
  fileUrl(search, order) {
    return new URL(this.api.apiURL(this.route(`searches/${search}/file`, order)), location.href).href;
  }

  /** @param {string} search @param {Order} order */
  async file(search, order) {
    const response = await this.send(this.route(`searches/${search}/file`, order));
    const name = decodeURIComponent(response.headers.get("Content-Disposition")?.split("''")[1] ?? "");
    return new File([await response.blob()], name);
  }
}
