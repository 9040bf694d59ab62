from django.contrib import admin
from django.contrib.auth.models import Group, User

from partners.models import Partner
from payouts.alerts.admin import ChannelAdmin
from payouts.api.admin import ApiKeyAdmin
from payouts.events.admin import EndpointAdmin
from payouts.intake.admin import CeilingAdmin, DailyTotalAdmin
from payouts.models import ApiKey, Ceiling, Channel, DailyTotal, Endpoint
from payouts.partner_admin.admin import PartnerAdmin
from payouts.user_admin.admin import GroupAdmin, UserAdmin

admin.site.disable_action("delete_selected")  # so that nothing is deleted without being looked at
admin.site.register(Partner, PartnerAdmin)
admin.site.register(Ceiling, CeilingAdmin)
admin.site.register(DailyTotal, DailyTotalAdmin)
admin.site.register(Channel, ChannelAdmin)
admin.site.register(Endpoint, EndpointAdmin)
admin.site.unregister([User, Group])
admin.site.register(User, UserAdmin)
Group._meta.verbose_name, Group._meta.verbose_name_plural = "role", "roles"  # in Django's own titles and messages
admin.site.register(Group, GroupAdmin)
admin.site.register(ApiKey, ApiKeyAdmin)
