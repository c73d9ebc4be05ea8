// The upload buttons of Load Recordings and Run Cue Sheet. The host's own takes one file, and only some formats.

import { html } from "./dom.js";
import { showUpload } from "./status.js";

/**
 * The host's `fetchApi` tells no progress, and newer ones give up after a minute.
 * @param {any} api @param {File} file @param {string} subfolder @param {(share: number) => void} onProgress
 * @returns {Promise<string>} The file's name in the input folder.
 */
function send(api, file, subfolder, onProgress) {
  const form = new FormData();
  form.append("image", file, file.name);
  form.append("subfolder", subfolder);
  return new Promise((resolve, reject) => {
    /** @param {string} why */
    const fail = (why) => reject(new Error(`${file.name} ${why}. Copy it into ComfyUI's input folder and press R.`));
    const request = new XMLHttpRequest();
    request.open("POST", api.apiURL("/upload/image"));
    request.setRequestHeader("Comfy-User", api.user);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => fail("did not reach ComfyUI");
    request.onload = () => {
      if (request.response?.name) resolve(request.response.name);
      else if (request.status === 413) fail("is over ComfyUI's upload limit");
      else fail(`was refused (${request.status})`);
    };
    request.send(form);
  });
}

/**
 * Send files into the input folder, and give the name to choose: the file's, or its folder's.
 * @param {any} api @param {File[]} files @param {(share: number) => void} onProgress
 */
async function upload(api, files, onProgress) {
  const total = files.reduce((sum, file) => sum + file.size, 0) || 1;
  let done = 0;
  let chosen = "";
  for (const file of files) {
    const folders = file.webkitRelativePath.split("/").slice(0, -1);
    const name = await send(api, file, folders.join("/"), (share) => onProgress((done + share * file.size) / total));
    done += file.size;
    chosen = folders.length ? `${folders[0]}/` : name;
  }
  return chosen;
}

/**
 * @param {any} node @param {Record<string, boolean>} buttons  By label: whether it takes a folder.
 * @param {{api: any, choose: (name: string) => void, fail: (why: string) => void}} host
 */
export function addUploadButtons(node, buttons, host) {
  for (const [label, isFolder] of Object.entries(buttons)) {
    /** @param {File[]} files */
    const start = async (files) => {
      try {
        const name = await upload(host.api, files, (share) => showUpload(node, `Uploading, ${Math.floor(100 * share)}%`));
        if (name) host.choose(name);
      } catch (error) {
        host.fail(/** @type {Error} */ (error).message);
      } finally {
        showUpload(node, undefined);
      }
    };
    const open = () => {
      const picker = /** @type {HTMLInputElement} */ (html("input", { type: "file" }));
      picker.webkitdirectory = isFolder;
      picker.addEventListener("change", () => start([...(picker.files ?? [])]));
      picker.click();
    };
    node.addWidget("button", label, null, open, { serialize: false }).serialize = false;
  }
}
