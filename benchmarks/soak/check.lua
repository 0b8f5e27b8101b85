-- Sends the requests of a file in turn, at a set rate if one is given, and sorts the replies.
-- The file holds a label, a request and its reply's body for each, every one after its length.
local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } moment;
  int clock_gettime(int clock, moment *now);
]]

local MONOTONIC, MOST_CATCHING_UP_MS = 1, 100
local requests, labels, position = {}, {}, 0
local moment, gap_ms, slot_ms = ffi.new("moment"), 0, 0
local worker

function setup(thread)
  worker = thread
end

function init(args)
  counts = {}
  local file = assert(io.open(args[1], "rb"))
  local function field()
    local length = file:read()
    return length and file:read(tonumber(length))
  end
  for label in field do
    requests[#requests + 1] = field()
    labels[field()] = label
  end
  file:close()
  gap_ms = args[2] and 1000 / tonumber(args[2]) or 0
end

-- Each free connection takes the next slot, so the rate does not depend on the replies.
function delay()
  if gap_ms == 0 then return 0 end
  ffi.C.clock_gettime(MONOTONIC, moment)
  local now_ms = tonumber(moment.seconds) * 1e3 + tonumber(moment.nanoseconds) / 1e6
  slot_ms = math.max(slot_ms + gap_ms, now_ms - MOST_CATCHING_UP_MS)
  return math.max(0, slot_ms - now_ms)
end

function request()
  position = position % #requests + 1
  return requests[position]
end

function response(status, _, body)
  local label = labels[body]
  if status == 503 and body:find("the queue is full", 1, true) then
    label = "queue full"
  elseif not label then
    label = status == 200 and "wrong answer" or status .. " " .. body:sub(1, 120):gsub("[^%w ]", "")
  end
  counts[label] = (counts[label] or 0) + 1
end

function done(summary)
  local errors, members = summary.errors, {}
  local totals = worker:get("counts")
  totals["broken connection"] = errors.connect + errors.read + errors.write + errors.timeout
  for label, count in pairs(totals) do
    members[#members + 1] = string.format('"%s": %d', label, count)
  end
  print(string.format('[%f, {%s}]', summary.duration / 1e6, table.concat(members, ", ")))
end
