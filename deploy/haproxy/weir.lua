-- The action "http-request lua.weir_check ADDRESS" checks a request with /forward-auth at ADDRESS.
-- It relays a rejection, and allows the request if no worker responds. See haproxy.cfg.

local check_token = os.getenv("WEIR_CHECK_TOKEN") or ""

-- Only a backstop: the timeouts of "listen weir" end a check first.
local socket_timeout_seconds = 30

-- Headers that describe one message's body or connection, and so are not copied to another.
local hop_headers = {
  ["connection"] = true, ["content-length"] = true, ["expect"] = true, ["keep-alive"] = true,
  ["te"] = true, ["trailer"] = true, ["transfer-encoding"] = true, ["upgrade"] = true,
}

local function build_check(txn)
  -- These replace the client's headers of the same name.
  local own_headers = {
    ["host"] = "weir",
    ["content-type"] = txn.sf:req_fhdr("content-type"), -- one value: the worker rejects a repeated one
    ["weir-token"] = check_token,
    -- A rule's queue holds a check for less than this. For a longer max_wait, raise it with "timeout server" of "listen weir".
    ["weir-timeout"] = "250ms",
    ["x-forwarded-method"] = txn.sf:method(),
    ["x-forwarded-host"] = txn.sf:req_fhdr("host"),
    ["x-forwarded-uri"] = txn.sf:pathq(),
  }
  local lines = { "GET /forward-auth HTTP/1.1", "connection: close" }
  for name, value in pairs(own_headers) do
    table.insert(lines, name .. ": " .. value)
  end
  for line, name in txn.sf:req_hdrs():gmatch("(([^:\r\n]+):[^\r\n]*)") do
    if not hop_headers[name:lower()] and not own_headers[name:lower()] then
      table.insert(lines, line)
    end
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

-- Returns the response as text, or nil after an error.
local function send_check(address, check)
  local socket = core.tcp()
  socket:settimeout(socket_timeout_seconds)
  local response = socket:connect(address) and socket:send(check) and socket:receive("*a")
  socket:close()
  return response
end

-- Returns the status, the headers by lower-case name, and the body. The status is nil if the text is malformed.
local function parse_response(text)
  local status, head, body = text:match("^HTTP/1%.%d (%d+)(.-)\r\n\r\n(.*)$")
  local headers = {}
  for name, value in (head or ""):gmatch("\r\n([^:]+): ([^\r]*)") do
    if not hop_headers[name:lower()] then
      local previous = headers[name:lower()]
      headers[name:lower()] = previous and previous .. ", " .. value or value
    end
  end
  return tonumber(status), headers, body
end

local function check_request(txn, address)
  txn.http:req_del_header("weir-ticket")
  local status, headers, body = parse_response(send_check(address, build_check(txn)) or "")
  local is_custom_rejection = headers["weir-custom-response"] ~= nil
  headers["weir-custom-response"] = nil
  if status == nil or status >= 502 and status <= 504 and not is_custom_rejection then
    return
  end
  if status ~= 200 then
    local reply = txn:reply({ status = status, body = body })
    for name, value in pairs(headers) do
      reply:add_header(name, value)
    end
    return txn:done(reply)
  end
  if headers["weir-ticket"] then
    txn.http:req_set_header("weir-ticket", headers["weir-ticket"])
  end
  if headers["ratelimit-limit"] then
    txn:set_var("txn.weir_limit", headers["ratelimit-limit"])
    txn:set_var("txn.weir_remaining", headers["ratelimit-remaining"])
    txn:set_var("txn.weir_reset", headers["ratelimit-reset"])
  end
end

core.register_action("weir_check", { "http-req" }, check_request, 1)
