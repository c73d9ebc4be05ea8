// The upload buttons of Load Recordings and Run Cue Sheet. The host's own takes one file, and only some formats.

import { html } from "./dom.js";

/**
 * Send files into the input folder, and give the name to choose: the file's, or its folder's.
 * @param {File[]} files @param {(form: FormData) => Promise<Response>} send
 */
async function upload(files, send) {
  let chosen = "";
  for (const file of files) {
    const folders = file.webkitRelativePath.split("/").slice(0, -1);
    const form = new FormData();
    form.append("image", file, file.name);
    form.append("subfolder", folders.join("/"));
    const response = await send(form);
    if (!response.ok) {
      const why = response.status === 413 ? "is over ComfyUI's upload limit" : `was refused (${response.status})`;
      throw new Error(`${file.name} ${why}. Copy it into ComfyUI's input folder and press R.`);
    }
    chosen = folders.length ? `${folders[0]}/` : (await response.json()).name;
  }
  return chosen;
}

/**
 * @param {any} node @param {Record<string, boolean>} buttons  By label: whether it takes a folder.
 * @param {{send: (form: FormData) => Promise<Response>, choose: (name: string) => void, fail: (why: string) => void}} host
 */
export function addUploadButtons(node, buttons, host) {
  for (const [label, isFolder] of Object.entries(buttons)) {
    const open = () => {
      const picker = /** @type {HTMLInputElement} */ (html("input", { type: "file" }));
      picker.webkitdirectory = isFolder;
      picker.addEventListener("change", () =>
        upload([...(picker.files ?? [])], host.send).then(
          (name) => name && host.choose(name),
          (error) => host.fail(error.message),
        ),
      );
      picker.click();
    };
    node.addWidget("button", label, null, open, { serialize: false }).serialize = false;
  }
}
